"""Loads dumps that are in memory, as the command line loads those in files."""

from typing import BinaryIO

from gputracker.cache.cache import Cache
from gputracker.cache.loading import Loaded, load_objects
from gputracker.cluster.decode.tables import ALL
from gputracker.cluster.dumps.documents import objects_in


def load_dump(file: BinaryIO, cache: Cache) -> Loaded:
    return load_objects([("dump", objects_in(file, "dump"))], cache, lambda count: None, ALL)
