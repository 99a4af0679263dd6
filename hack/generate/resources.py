"""Makes the page of our kinds' fields from the CRDs."""

from collections.abc import Iterator

from gputracker.resources.base import Json
from gputracker.resources.crds import custom_resource_definitions
from hack.generate.markdown import code, table


def page() -> Iterator[str]:
    yield "# Resources"
    yield (
        "These are the fields of the four kinds. A field whose value is unknown is left out, and is never 0.\n"
        "[Counting](../counting.md#the-objects) and [History](../history.md#budgets) say how the objects behave."
    )
    for crd in custom_resource_definitions():
        spec, schema = crd["spec"], crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        yield f"## {spec['names']['kind']}"
        yield f"`{spec['group']}/v1`, {spec['scope'].lower()}. {schema['description']}"
        yield table(("field", "type", "meaning"), _fields(schema, ""))


def _fields(schema: Json, prefix: str) -> Iterator[tuple[str, str, str]]:
    for name, field in schema.get("properties", {}).items():
        if "description" in field:
            kind = ", ".join(field.get("enum", ())) or field.get("type", "quantity" if "anyOf" in field else "selector")
            yield code(prefix + name), kind, field["description"]
            separator = "[]." if "items" in field else "."
            yield from _fields(field.get("items", field), prefix + name + separator)
