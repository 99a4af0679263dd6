"""Reads the objects in a file of JSON or YAML, however it was saved, one at a time."""

import io
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import msgspec
import yaml

from gputracker.cluster.decode.mistakes import describe_error, lines_before, path_in
from gputracker.cluster.decode.wire import Raw, Wire
from gputracker.ledger.errors import UserError

# kubectl prints 150,000 pods in about 3 GiB of JSON.
MAX_BYTES = 8 * 2**30
MAX_DEPTH = 100
# The most values in one YAML object, with its aliases expanded. etcd stores no object that has this many.
MAX_VALUES = 1_000_000

_JSON_START = re.compile(rb'(?:\s|---)*(?=\{\s*["}]|\[\s*[{\[\]])')
_BETWEEN = re.compile(rb"(?:\s|---|\xef\xbb\xbf)*")
_MALFORMED = re.compile(r"malformed: (.+) \(byte (\d+)\)")


class _ObjectOrList(Wire):
    kind: str | None = None
    items: list[msgspec.Raw] | None = None


class Document(NamedTuple):
    kind: str
    # The object as JSON.
    raw: Raw
    # Returns the number of the object's first line, and its original text. Only error messages need them.
    written: Callable[[], tuple[int, bytes]]

    def line(self, path: Sequence[str | int] = ()) -> int:
        first, text = self.written()
        return first + lines_before(text, path)

    def mistake(self, name: str, error: Exception) -> UserError:
        problem = (
            f"has no {error.args[0]}" if isinstance(error, KeyError) else f"cannot be read: {describe_error(error)}"
        )
        return UserError(f"{name}, line {self.line(path_in(error))}: the {self.kind or 'object'} {problem}")


class _NoObjectError(Exception):
    """Raised with the line number and a description of what is there instead of an object."""


def objects_in(file: BinaryIO, name: str, expected: str = "Kubernetes object or list") -> Iterator[Document]:
    """Yields each object in the file, with lists unpacked. A truncated list is an error."""
    data = utf8(file, name)
    try:
        if start := _JSON_START.match(data):
            yield from _json_objects(data, start.end())
        else:
            reader = _YamlReader(data)
            for document in reader.objects():
                yield from _unpack(msgspec.json.encode(document), "", partial(_in_yaml, data, reader.span))
    except RecursionError:
        raise UserError(f"{name} is nested more than {MAX_DEPTH} levels deep") from None
    except _NoObjectError as error:
        raise UserError(f"{name}, line {error.args[0]}: this is no {expected}: {error.args[1]}") from None
    except (msgspec.DecodeError, yaml.YAMLError, TypeError, ValueError) as error:
        cause = "is truncated" if re.search("truncated|end of stream", str(error)) else "is neither JSON nor YAML"
        raise UserError(f"{name} {cause}: {describe_error(error)[:200]}") from None


def is_json(data: bytes | bytearray) -> bool:
    return bool(_JSON_START.match(data))


def yaml_parser(data: bytes | bytearray) -> Any:
    """Files that were joined may each begin with a byte order mark."""
    return yaml.CSafeLoader(bytes(data).replace(b"\n\xef\xbb\xbf", b"\n"))


def canonical_kind(written: str, names: Collection[str]) -> str:
    """Corrects a kind's spelling. Skipping a Pod because it is written `pod` would make its cards look free."""
    if written in names:
        return written
    letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", written)).lower()
    return next((kind for kind in names if kind.lower() == letters), written)


def utf8(file: BinaryIO, name: str) -> bytes | bytearray:
    too_large = UserError(f"{name} is larger than {MAX_BYTES >> 30} GiB")
    if file.seekable():
        position = file.tell()
        if file.seek(0, 2) > MAX_BYTES:
            raise too_large
        file.seek(position)
    data = bytearray()
    while chunk := file.read(2**24):
        data += chunk
        if len(data) > MAX_BYTES:
            raise too_large
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding, errors="replace").encode()


def _json_objects(data: bytes | bytearray, start: int) -> Iterator[Document]:
    while rest := memoryview(data)[start:]:
        end = len(rest)
        try:
            msgspec.json.decode(rest, type=msgspec.Raw)
        except msgspec.DecodeError as error:
            malformed = _MALFORMED.search(str(error))
            if not malformed:
                raise ValueError(f"it ends on line {_line_at(data, len(data))}, so it was truncated") from None
            # Trailing characters are the output of a further kubectl command.
            if malformed[1] != "trailing characters":
                raise ValueError(f"line {_line_at(data, start + int(malformed[2]))}: {malformed[1]}") from None
            end = int(malformed[2]) - 1
        yield from _unpack(rest[:end], "", partial(_in_json, data, start))
        between = _BETWEEN.match(rest, end)
        start += between.end() if between else end


def _line_at(data: bytes | bytearray, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _in_json(data: bytes | bytearray, start: int, raw: Raw) -> tuple[int, bytes]:
    return _line_at(data, data.find(bytes(raw), start)), bytes(raw)


def _in_yaml(data: bytes | bytearray, span: tuple[int, int, int], _: Raw) -> tuple[int, bytes]:
    first, column, last = span
    lines = list(itertools.islice(io.BytesIO(data), first, last + 1))
    # The span's last line may be the next object's first, and its first line may begin with a list's dash.
    following = [line for line in lines[1:] if not line[:column].strip() and not line.startswith(b"---")]
    return first + 1, b" " * column + b"".join([lines[0][column:], *following]) if lines else b""


def _unpack(raw: Any, kind: str, written: Callable[[Raw], tuple[int, bytes]]) -> Iterator[Document]:
    try:
        document = msgspec.json.decode(raw, type=_ObjectOrList | list[msgspec.Raw] | None)
    except msgspec.ValidationError as error:
        raise _NoObjectError(written(raw)[0], describe_error(error)) from None
    if isinstance(document, list):
        document = _ObjectOrList(items=document)
    if document is None:
        return
    if document.items is None and not (document.kind or "").endswith("List"):
        yield Document(document.kind or kind, raw, partial(written, raw))
    # The API server's own lists name the kind once: PodList.
    elif (item_kind := (document.kind or "").removesuffix("List")) and not document.items:
        yield Document(item_kind, b"", partial(written, raw))
    for item in document.items or ():
        yield from _unpack(item, (document.kind or "").removesuffix("List"), written)


class _YamlReader(yaml.composer.Composer, yaml.constructor.SafeConstructor, yaml.resolver.Resolver):
    """Builds the items of a list one by one: all at once they would take fifty times the file's size."""

    def __init__(self, data: bytes | bytearray) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.constructor.SafeConstructor.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        parser = yaml_parser(data)
        self.check_event, self.peek_event, self.get_event = (parser.check_event, parser.peek_event, parser.get_event)
        self._depth = self._values = 0
        self._anchored: dict[str, int] = {}
        self._start = (0, 0)

    @property
    def span(self) -> tuple[int, int, int]:
        """The last object's first line and column, and the line of what follows it, all counted from 0."""
        return *self._start, self.peek_event().start_mark.line

    def _begin(self) -> None:
        mark = self.peek_event().start_mark
        self._start = mark.line, mark.column

    def objects(self) -> Iterator[object]:
        self.get_event()
        while not self.check_event(yaml.StreamEndEvent):
            self.get_event()
            self._begin()
            yield from self._mapping() if self.check_event(yaml.MappingStartEvent) else [self._value()]
            self.get_event()

    def _mapping(self) -> Iterator[object]:
        self.get_event()
        fields: dict[object, object] = {}
        listed = False
        while not self.check_event(yaml.MappingEndEvent):
            mark, key = self.peek_event().start_mark, self._value()
            if key in fields or (key == "items" and listed):
                # The output of several kubectl commands, with no `---` between them.
                yield from self._finish_mapping(fields, listed=listed)
                fields, listed, self._start = {}, False, (mark.line, mark.column)
            if key == "items" and self.check_event(yaml.SequenceStartEvent):
                listed = True
                yield from self._items(fields.get("kind"))
            else:
                fields[key] = self._value()
        self.get_event()
        yield from self._finish_mapping(fields, listed=listed)

    def _items(self, kind: object) -> Iterator[object]:
        self.get_event()
        while not self.check_event(yaml.SequenceEndEvent):
            self._begin()
            yield {"kind": kind, "items": [self._value()]}
        self.get_event()

    @staticmethod
    def _finish_mapping(fields: dict[object, object], *, listed: bool) -> Iterator[object]:
        # YAML that is cut at the end of a line is still valid. kubectl prints `kind` after the items, so check that.
        if listed and not str(fields.get("kind")).endswith("List"):
            raise ValueError("a list ends before its `kind: List`, so the file was truncated")
        if not listed:
            yield fields

    def _value(self) -> object:
        self._values = 0
        return self.construct_document(self.compose_node(None, None))

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._values
        self._values += self._anchored.get(str(event.anchor), MAX_VALUES) if isinstance(event, yaml.AliasEvent) else 1
        if self._values > MAX_VALUES:
            raise UserError(f"a YAML object has an unknown alias, or more than {MAX_VALUES:,} values")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise RecursionError
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # A later document may use the name again.
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchored[event.anchor] = self._values - before
        return node

    def construct_float(self, node: yaml.ScalarNode) -> float | str:
        """Keeps the text of a number that no float can hold, which would otherwise become null or 0 unnoticed."""
        number = self.construct_yaml_float(node)
        underflows = number == 0 and re.match(r"[^eE]*[1-9]", node.value)
        return number if math.isfinite(number) and not underflows else str(node.value)


_YamlReader.add_constructor("tag:yaml.org,2002:float", _YamlReader.construct_float)  # type: ignore[type-var]
