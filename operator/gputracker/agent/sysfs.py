"""Reads the small sysfs files in which the kernel describes a device."""

import contextlib
from collections.abc import Iterable
from pathlib import Path


def first_text(files: Iterable[Path]) -> str:
    """Returns the text of the first file that can be read, or ""."""
    for file in files:
        with contextlib.suppress(OSError):  # A file may be there though the card has no such sensor.
            return file.read_text().strip()
    return ""
