"""The parameters that several routes share. Letter case and spaces around a value do not matter."""

from typing import Annotated

from fastapi import Depends, Query
from pydantic import BeforeValidator, StringConstraints

from gputracker.answers.filters import Filter
from gputracker.api.service import NAMESPACE_PATTERN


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
    namespace: Annotated[NamespaceName | None, TidyOrNone] = None,
    job: ShortText = None,
    pod: ShortText = None,
    person: ShortText = None,
    queue: ShortText = None,
    node: Annotated[list[Name] | None, Query(max_length=100)] = None,
    model: ShortText = None,
    pool: ShortText = None,
    state: ShortText = None,
    search: Annotated[str | None, Query(max_length=1000, description="Search words, or terms like pool:big.")] = None,
) -> Filter:
    pod_filters = {"namespace": namespace, "job": job, "pod": pod, "person": person, "queue": queue}
    return Filter.of(search, **pod_filters, node=node, model=model, pool=pool, state=state)


Filters = Annotated[Filter, Depends(_read_filter)]
