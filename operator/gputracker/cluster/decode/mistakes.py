"""Explains a decoding error to the person who wrote the document, and finds its line."""

import re
from collections.abc import Sequence

import yaml

from gputracker.cluster.decode.wire import UNREADABLE

_KINDS = {
    "object": "a map",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "null": "empty",
}
_AT = re.compile(r" - at (?:`key` in )?`\$\.?(.*)`$")
_MISMATCH = re.compile(r"Expected `(.+?)`, got `(.+?)`")
_MISSING = re.compile(r"missing required field `(.+?)`")


def describe_error(error: Exception, whole: str = "it") -> str:
    """Returns the error as a sentence. `whole` names the document, for an error that is in no field."""
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}"
    text, at = _AT.sub("", str(error)), _AT.search(str(error))
    field = at[1].replace("[...]", ".*") if at and at[1] else whole
    if mismatch := _MISMATCH.fullmatch(text):
        wanted = " or ".join(_KINDS.get(kind, kind) for kind in mismatch[1].split(" | ") if kind != "null")
        advice = " (put it in quotes)" if wanted == "text" and mismatch[2] in ("int", "float", "bool") else ""
        return f"{field} should be {wanted}, but is {_KINDS.get(mismatch[2], mismatch[2])}{advice}"
    if missing := _MISSING.search(text):
        return f"{field} has no {missing[1]}"
    if isinstance(error, TypeError | AttributeError):  # These errors describe our code, not the document.
        return "one of its fields has the wrong type, such as text where a map or a list belongs"
    return f"{field}: {text}" if at else " ".join(text.split())


def path_in(error: Exception) -> list[str | int]:
    at = _AT.search(str(error))
    steps = re.findall(r"[^.\[\]]+", at[1].partition("[...]")[0]) if at else []
    return [int(step) if step.isdecimal() else step for step in steps]


def lines_before(text: bytes, path: Sequence[str | int]) -> int:
    """Returns how many lines of this JSON or YAML precede the field, or the part of its path that exists."""
    line = 0
    try:
        node = yaml.compose(text, yaml.CSafeLoader) if path else None
        for step in path:
            if isinstance(node, yaml.MappingNode):
                key, node = {key.value: (key, value) for key, value in reversed(node.value)}[str(step)]
            elif isinstance(node, yaml.SequenceNode):
                key = node = node.value[int(step)]
            else:
                break
            line = key.start_mark.line
    except (yaml.YAMLError, *UNREADABLE):
        pass
    return line
