"""Lets a route return a msgspec Struct. That type is then both the JSON of the reply and its OpenAPI schema."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec
from fastapi import APIRouter, Response
from fastapi.routing import APIRoute

from gputracker.resources.base import Json


def typed_reply(handler: Callable[..., Awaitable[msgspec.Struct]]) -> Callable[..., Awaitable[Response]]:
    """FastAPI's own encoding walks every value in Python, which takes longer than making a page of nodes."""

    @functools.wraps(handler)
    async def encoded(**arguments: Any) -> Response:
        return Response(msgspec.json.encode(await handler(**arguments)), media_type="application/json")

    encoded.__signature__ = inspect.signature(handler).replace(return_annotation=Response)  # type: ignore[attr-defined]
    return encoded


def add_reply_schemas(document: Json, routers: Iterable[APIRouter]) -> None:
    """Adds the schema of each `typed_reply` route to an OpenAPI document that FastAPI has made."""
    reply_types = {
        (route.path_format, method.lower()): inspect.unwrap(route.endpoint).__annotations__["return"]
        for router in routers
        for route in router.routes
        if isinstance(route, APIRoute) and hasattr(route.endpoint, "__wrapped__")
        for method in route.methods or ()
    }
    references, components = msgspec.json.schema_components(
        reply_types.values(), ref_template="#/components/schemas/{name}"
    )
    document["components"]["schemas"] |= components
    for (path, method), reference in zip(reply_types, references, strict=True):
        document["paths"][path][method]["responses"]["200"]["content"] = {"application/json": {"schema": reference}}
