"""Decides which resources, DRA drivers and signs of GPU sharing flag a node when they are not counted."""

import re
from fnmatch import fnmatchcase

from gputracker.ledger.records import Pod
from gputracker.ledger.settings import Settings
from gputracker.ledger.vendors import mig, registry
from gputracker.ledger.vendors.accelerators import is_accelerator, is_accelerator_driver

_GPU_NAME = re.compile(r"gpu|cuda|nvidia", re.IGNORECASE)


def must_be_counted(resource: str, settings: Settings) -> bool:
    """Returns whether a node must be flagged if this resource is not counted."""
    is_supported = registry.readers_of(resource) or registry.is_configured(resource, settings)
    return bool(is_supported or is_accelerator(resource)) and not _is_ignored(resource, settings)


def is_suspect_driver(driver: str, settings: Settings) -> bool:
    return is_accelerator_driver(driver) and not _is_ignored(driver, settings)


def is_silenced_card(resource: str, settings: Settings) -> bool:
    return _is_ignored(resource, settings) and bool(_GPU_NAME.search(resource) or mig.profile_in(resource))


def suspect_signs(pod: Pod, settings: Settings) -> tuple[str, ...]:
    """Returns the pod's signs of GPU sharing that flag its node if the pod holds nothing that is counted."""
    if not pod.sharing_signs or any(scheme.is_remote_client(pod) for scheme in registry.SCHEMES):
        return ()
    return tuple(key for key in pod.sharing_signs if not _is_ignored(key, settings))


def _is_ignored(name: str, settings: Settings) -> bool:
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in settings.ignore)
