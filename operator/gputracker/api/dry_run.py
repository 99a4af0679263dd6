"""Detects a dry run. Many spellings are accepted, because an overlooked one would change the cluster."""

import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import parse_qsl

import msgspec
from fastapi import Depends, Query, Request

from gputracker.api.errors import invalid
from gputracker.resources.base import Json

NOTHING_CHANGED = "Nothing was changed"

# The values that ask for a dry run: booleans, Kubernetes' `All`, kubectl's values, and no value at all.
_YES = {"", "1", "true", "t", "yes", "y", "on", "all", "server", "client"}
_NO = {"0", "false", "f", "no", "n", "off", "none"}
_DESCRIPTION = "Preview the change without making it. `dryRun` and `dry-run` also work, in the query or the body."


def is_dry_run_key(name: str) -> bool:
    return re.sub("[^a-z]", "", name.lower()) in ("dryrun", "dry", "preview")


def as_parameters(dry_run: bool) -> Json:
    """Returns the query parameters that pass a dry run on to the API server."""
    return {"dryRun": "All"} if dry_run else {}


async def _read_dry_run(
    request: Request, _: Annotated[str | None, Query(alias="dry_run", description=_DESCRIPTION)] = None
) -> bool:
    pairs = [*request.query_params.multi_items(), *_body_fields(await request.body())]
    lists = [value if isinstance(value, list) else [value] for name, value in pairs if is_dry_run_key(name)]
    words = {str(value).strip().lower() for values in lists for value in values}
    if words - _YES - _NO:
        raise invalid("dry_run", "must be true or false")
    return bool(words & _YES)


def _body_fields(body: bytes) -> Iterator[tuple[str, object]]:
    text = body.decode("utf-8-sig", errors="replace")
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        document = None
    if isinstance(document, dict):
        yield from document.items()
        # An Eviction has `dryRun` in its deleteOptions.
        for name, options in document.items():
            if name.lower().endswith("options") and isinstance(options, dict):
                yield from options.items()
    elif "dry" in text.lower().replace("\0", ""):
        form = parse_qsl(text, keep_blank_values=True)
        if not any(is_dry_run_key(name) for name, _ in form):
            raise invalid("body", 'seems to ask for a dry run, but is not like {"dry_run": true}')
        yield from form


DryRun = Annotated[bool, Depends(_read_dry_run)]
