"""Lets a route return a msgspec Struct. That type is then both the JSON of the reply and its OpenAPI schema."""

import enum
import functools
import inspect
import io
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

import msgspec
from fastapi import APIRouter, Response
from fastapi.routing import APIRoute

from gputracker.api.errors import ErrorBody
from gputracker.api.replies import CSV, JSON, json_reply, private_reply
from gputracker.presentation.csv_file import write_csv
from gputracker.presentation.result import Result
from gputracker.resources.base import Json

SCHEMA_REFERENCE = "#/components/schemas/{name}"
_Reply = TypeVar("_Reply", bound=msgspec.Struct)

_HIDDEN = "The fields that are null or incomplete because you may not see them. Absent if there are none."
Hidden = Annotated[list[str], msgspec.Meta(description=_HIDDEN)] | msgspec.UnsetType


class Encoded(Generic[_Reply]):
    """A reply as bytes. A route returns `Encoded[T]` to encode a large reply once for all who share it."""

    def __init__(self, body: bytes, media_type: str) -> None:
        self.body, self.media_type = body, media_type


def as_json(reply: _Reply) -> Encoded[_Reply]:
    return Encoded(msgspec.json.encode(reply), JSON)


class Output(enum.StrEnum):
    """`csv` gives what the command prints with `-o csv`."""

    JSON = "json"
    CSV = "csv"

    def of(self, answer: _Reply, table_of: Callable[[_Reply], Result]) -> Encoded[_Reply]:
        if self == Output.JSON:
            return as_json(answer)
        write_csv(table_of(answer), text := io.StringIO())
        return Encoded(text.getvalue().encode(), CSV)


def typed_reply(handler: Callable[..., Awaitable[msgspec.Struct | Encoded[Any]]]) -> Callable[..., Awaitable[Response]]:
    """Makes a route of a handler that returns a Struct. Put it below the router's decorator."""

    @functools.wraps(handler)
    async def respond(**arguments: Any) -> Response:
        reply = await handler(**arguments)
        return private_reply(reply.body, reply.media_type) if isinstance(reply, Encoded) else json_reply(reply)

    respond.__signature__ = inspect.signature(handler).replace(return_annotation=Response)  # type: ignore[attr-defined]
    return respond


def add_reply_schemas(document: Json, routers: Iterable[APIRouter]) -> None:
    """Adds the schemas of errors and of each `typed_reply` route to an OpenAPI document that FastAPI has made."""
    replies: list[tuple[Json, type]] = []
    for route in (route for router in routers for route in router.routes if isinstance(route, APIRoute)):
        for method in (route.methods or ()) if route.include_in_schema else ():
            responses = document["paths"][route.path_format][method.lower()]["responses"]
            replies += [(responses["4XX"], ErrorBody), (responses["5XX"], ErrorBody)]
            if handler := getattr(route.endpoint, "__wrapped__", None):
                returned = handler.__annotations__["return"]
                if "output" in handler.__annotations__:
                    responses["200"]["content"][CSV] = {"schema": {"type": "string"}}
                replies.append(
                    (responses["200"], get_args(returned)[0] if get_origin(returned) is Encoded else returned)
                )
    references, components = msgspec.json.schema_components(
        [kind for _, kind in replies], ref_template=SCHEMA_REFERENCE
    )
    if clashes := components.keys() & document["components"]["schemas"].keys():
        raise TypeError(f"a Struct and a pydantic model have the same name: {', '.join(sorted(clashes))}")
    document["components"]["schemas"] |= components
    for (response, _), reference in zip(replies, references, strict=True):
        response.setdefault("content", {})[JSON] = {"schema": reference}
