"""The parameters that several routes share. Letter case and spaces around a value do not matter."""

import difflib
from typing import Annotated

import msgspec
from fastapi import Depends, Query, Request
from pydantic import BeforeValidator, StringConstraints, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import PydanticCustomError

from gputracker.answers.filters import Filter
from gputracker.api.caller import Who
from gputracker.api.errors import RestError, invalid
from gputracker.api.typed_replies import Output
from gputracker.resources import kinds

NAMESPACE_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
_MOST_TERMS, _LONGEST_VALUE = 40, 320
_FILTER_NAMES = ("namespace", "job", "pod", "person", "user", "queue", "node", "model", "pool", "state", "search")


def _tidy(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _in_plain_words(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Pydantic's own message would quote the regular expression."""
    try:
        return validate(value)
    except ValidationError:
        rule = "must have only letters, digits and hyphens, at most 63, and begin and end with a letter or a digit"
        raise PydanticCustomError("namespace_name", rule) from None


Tidy = BeforeValidator(_tidy)
# This validator is for optional parameters: it treats an empty value, as in `?status=`, as absent.
TidyOrNone = BeforeValidator(lambda value: _tidy(value) or None)
NamespaceName = Annotated[str, StringConstraints(pattern=NAMESPACE_PATTERN), WrapValidator(_in_plain_words), Tidy]
OutputFormat = Annotated[Output, Tidy]
Moment = Annotated[
    str | None, Query(max_length=64, description="A time in ISO 8601, taken as UTC unless it has an offset.")
]
Name = Annotated[str, StringConstraints(max_length=253)]
ShortText = Annotated[str | None, Query(max_length=320)]


async def _read_filter(
    request: Request,
    caller: Who,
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
    terms: Annotated[str | None, Query(max_length=16384, include_in_schema=False)] = None,
) -> Filter:
    """`terms` is a whole filter as JSON. The command line sends it, as its flags can say more than the parameters."""
    # If a mistyped filter were ignored, the caller would take the reply for everything to be the filtered one.
    for name in request.query_params.keys() - _FILTER_NAMES:
        if meant := difflib.get_close_matches(name[:64].lower().replace("workload", "job"), _FILTER_NAMES, 1, 0.75):
            raise RestError(400, f"There is no parameter {name[:64]}. Did you mean {meant[0]}?")
    pod_filters = {"namespace": namespace, "job": job, "pod": pod, "person": person or user, "queue": queue}
    stated = Filter.of(search, **pod_filters, node=node, model=model, pool=pool, state=state)
    try:
        sent = msgspec.json.decode(terms or "{}", type=Filter)
    except msgspec.DecodeError as error:
        raise invalid("terms", str(error)) from None
    # Each value but a node's name is costly to compare with every node and pod.
    values = [value for term in sent.terms if term.field != "node" for value in term.values]
    if max(len(sent.terms), len(values)) > _MOST_TERMS or any(len(value) > _LONGEST_VALUE for value in values):
        raise invalid("terms", f"must have at most {_MOST_TERMS} values, each of up to {_LONGEST_VALUE} characters")
    if sent.node_selector:
        await caller.require("list", kinds.NODE)
    return Filter(stated.terms + sent.terms, sent.node_selector)


Filters = Annotated[Filter, Depends(_read_filter)]
