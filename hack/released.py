"""The last release, from which every later one must upgrade."""

import subprocess
from pathlib import Path

from hack import REPOSITORY

RELEASED_COMMIT = "d4e39a8"


def released(path: str, directory: Path) -> Path:
    """Writes a folder of the repository, as it was released, under `directory`."""
    archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT, path], cwd=REPOSITORY)
    subprocess.run(["tar", "--extract", f"--directory={directory}"], input=archive, check=True)
    return directory / path
