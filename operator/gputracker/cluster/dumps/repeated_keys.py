"""Refuses a hand-written file that has a key twice in one map, since a parser would keep only the last value."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import yaml

from gputracker.cluster.dumps.documents import is_json, yaml_parser
from gputracker.ledger.errors import UserError

_JSON_TOKEN = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}\n]')


class LocatedKey(NamedTuple):
    text: str
    line: int


# The keys that lead to a map, and that map's own keys.
_Map = tuple[tuple[str, ...], list[LocatedKey]]


def refuse_repeated_keys(
    data: bytes | bytearray, name: str, *, normalize: Callable[[str], str] = str, skip_top_of_yaml: bool = False
) -> None:
    """`data` must be valid JSON or YAML. Two keys are the same if `normalize` gives the same for both."""
    for path, keys in _json_maps(data) if is_json(data) else _yaml_maps(data):
        if skip_top_of_yaml and not path and not is_json(data):
            continue
        seen: dict[str, LocatedKey] = {}
        for key in keys:
            if (first := seen.setdefault(normalize(key.text), key)) is not key:
                raise repeated_key_error(name, path, first, key)


def repeated_key_error(name: str, path: tuple[str, ...], first: LocatedKey, second: LocatedKey) -> UserError:
    field = ".".join((*path, second.text))
    spelled = "" if first.text == second.text else f" as {first.text}"
    starts_object = not path and second.text in ("apiVersion", "kind")
    advice = "Put a line with --- between two objects" if starts_object else "Merge the two, or remove one"
    return UserError(f"{name}, line {second.line}: {field} is repeated; line {first.line} has it{spelled}. {advice}")


def _json_maps(data: bytes | bytearray) -> Iterator[_Map]:
    open_maps: list[list[LocatedKey]] = []
    line = 1
    for token in _JSON_TOKEN.finditer(data):
        if token[0] == b"{":
            open_maps.append([])
        elif token[0] == b"}":
            keys = open_maps.pop()
            yield tuple(outer[-1].text for outer in open_maps), keys
        elif token[2]:
            open_maps[-1].append(LocatedKey(json.loads(token[1].decode(errors="replace")), line))
        line += token[0].count(b"\n")


def _yaml_maps(data: bytes | bytearray) -> Iterator[_Map]:
    parser = yaml_parser(data)

    def maps_in_next_value(path: tuple[str, ...]) -> Iterator[_Map]:
        event = parser.get_event()
        if isinstance(event, yaml.SequenceStartEvent):
            position = 0
            while not parser.check_event(yaml.SequenceEndEvent):
                yield from maps_in_next_value((*path, str(position)))
                position += 1
            parser.get_event()
        elif isinstance(event, yaml.MappingStartEvent):
            keys = []
            while not parser.check_event(yaml.MappingEndEvent):
                key = parser.peek_event()
                yield from maps_in_next_value(path)
                text = key.value if isinstance(key, yaml.ScalarEvent) else f"*{key.anchor}"
                # YAML's merge key brings in defaults, and may be used more than once.
                if text != "<<":
                    keys.append(LocatedKey(text, key.start_mark.line + 1))
                yield from maps_in_next_value((*path, text))
            parser.get_event()
            yield path, keys

    while parser.check_event():
        yield from maps_in_next_value(())
