"""The parameters that several routes share. Letter case and spaces around a value do not matter."""

import difflib
from typing import Annotated

from fastapi import Depends, Query, Request
from pydantic import BeforeValidator, StringConstraints

from gputracker.answers.filters import Filter
from gputracker.api.errors import RestError
from gputracker.api.service import NAMESPACE_PATTERN

_FILTER_NAMES = ("namespace", "job", "pod", "person", "user", "queue", "node", "model", "pool", "state", "search")


def _tidy(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Tidy = BeforeValidator(_tidy)
# This validator is for optional parameters: it treats an empty value, as in `?status=`, as absent.
TidyOrNone = BeforeValidator(lambda value: _tidy(value) or None)
NamespaceName = Annotated[str, StringConstraints(pattern=NAMESPACE_PATTERN), Tidy]
Moment = Annotated[
    str | None, Query(max_length=64, description="A time in ISO 8601, taken as UTC unless it has an offset.")
]
Name = Annotated[str, StringConstraints(max_length=253)]
ShortText = Annotated[str | None, Query(max_length=320)]


async def _read_filter(
    request: Request,
    namespace: Annotated[NamespaceName | None, TidyOrNone] = None,
    job: ShortText = None,
    pod: ShortText = None,
    person: ShortText = None,
    user: Annotated[str | None, Query(max_length=320, description="The same as `person`.")] = None,
    queue: ShortText = None,
    node: Annotated[list[Name] | None, Query(max_length=100)] = None,
    model: ShortText = None,
    pool: ShortText = None,
    state: ShortText = None,
    search: Annotated[str | None, Query(max_length=1000, description="Search words, or terms like pool:big.")] = None,
) -> Filter:
    # If a mistyped filter were ignored, the caller would take the reply for everything to be the filtered one.
    for name in request.query_params.keys() - _FILTER_NAMES:
        if meant := difflib.get_close_matches(name[:64].lower().replace("workload", "job"), _FILTER_NAMES, 1, 0.75):
            raise RestError(400, f"There is no parameter {name[:64]}. Did you mean {meant[0]}?")
    pod_filters = {"namespace": namespace, "job": job, "pod": pod, "person": person or user, "queue": queue}
    return Filter.of(search, **pod_filters, node=node, model=model, pool=pool, state=state)


Filters = Annotated[Filter, Depends(_read_filter)]
