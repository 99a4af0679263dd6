"""Makes the page of REST routes from the OpenAPI schema."""

from collections.abc import Iterator

from gputracker.api.app import app_with_routes
from gputracker.resources.base import Json
from hack.generate.markdown import code, table

_FILTERS = ("namespace", "job", "pod", "person", "user", "queue", "node", "model", "pool", "state", "search")


def page() -> Iterator[str]:
    schema = app_with_routes().openapi()
    yield "# REST routes"
    yield (
        "[The REST API](../api.md) explains signing in, dry runs and errors. The operator serves `/openapi.json`,\n"
        "which also has the schema of every request and reply."
    )
    yield f"The [filters](../cli.md#filters) are the parameters {code(*_FILTERS)}."
    rows = (
        (code(f"{method.upper()} {path}"), route["description"], _parameters(route, schema["components"]["schemas"]))
        for path, routes in sorted(schema["paths"].items())
        for method, route in routes.items()
    )
    yield table(("route", "what it does", "query parameters"), rows)


def _parameters(route: Json, types: Json) -> str:
    parameters = {entry["name"]: entry for entry in route.get("parameters", ()) if entry["in"] == "query"}
    if not parameters.keys() >= set(_FILTERS):
        return ", ".join(_describe(entry, types) for entry in parameters.values())
    others = (_describe(entry, types) for name, entry in parameters.items() if name not in _FILTERS)
    return ", ".join([*others, "the filters"])


def _describe(parameter: Json, types: Json) -> str:
    schema, details = parameter["schema"], []
    for option in schema.get("anyOf", [schema]):
        resolved = types[option["$ref"].rpartition("/")[2]] if "$ref" in option else option
        if "enum" in resolved:
            details.append(code(*resolved["enum"]))
    if parameter["required"]:
        details.append("required")
    elif schema.get("default"):
        details.append(f"default {code(schema['default'])}")
    name = code(parameter["name"])
    return f"{name} ({'; '.join(details)})" if details else name
