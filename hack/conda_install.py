"""Installs packages from conda-forge. `hack.tools.install` starts this program and describes its arguments.

It runs as a separate process, because a test may already have an event loop, as it does while Playwright runs.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: str, seen_as: str, *packages: str) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, Path(prefix), show_progress=False, alternative_target_prefix=Path(seen_as))


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    # Rattler's threads outlive its work, and may crash an interpreter that shuts down in the usual way.
    os._exit(0)
