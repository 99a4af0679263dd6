"""Reads the keys of a --config file from all its documents, and knows the line of each."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from gputracker.cluster.dumps.documents import Document, objects_in, utf8
from gputracker.cluster.dumps.repeated_keys import LocatedKey, refuse_repeated_keys, repeated_key_error
from gputracker.ledger.errors import UserError
from gputracker.resources.base import Json

# A number with a fraction or an exponent stays text, so that 1e999 and 1e-999 reach validation as they were written.
_DECODER = msgspec.json.Decoder(float_hook=str)


class _Block(NamedTuple):
    """One occurrence of a top-level key."""

    key: str
    document: Document
    # How many list items earlier blocks of this key have.
    offset: int

    @property
    def located_key(self) -> LocatedKey:
        return LocatedKey(self.key, self.document.line([self.key]))


class ConfigText:
    def __init__(self, path: Path) -> None:
        self._name = str(path)
        self._blocks: dict[str, list[_Block]] = {}
        self.values: Json = {}
        try:
            with path.open("rb") as file:
                data = utf8(file, self._name)
        except OSError as error:
            raise UserError(f"cannot read --config {path}: {error.strerror}") from None
        documents = list(objects_in(io.BytesIO(data), self._name, "map of settings"))
        # The YAML reader starts another document at a repeated top-level key, so `_add` sees every one of those.
        refuse_repeated_keys(data, self._name, normalize=_normalize, skip_top_of_yaml=True)
        for document in documents:
            try:
                settings = _DECODER.decode(document.raw)
            except msgspec.DecodeError as error:
                raise document.mistake(self._name, error) from None
            for key, value in settings.items():
                self._add(key, value, document)

    def line(self, field: Sequence[str | int]) -> int:
        blocks, inner = self._blocks[_normalize(str(field[0]))], list(field[1:])
        block = blocks[0]
        if inner and isinstance(position := inner[0], int):
            block = next(block for block in reversed(blocks) if block.offset <= position)
            inner[0] = position - block.offset
        return block.document.line([block.key, *inner])

    def place(self, field: Sequence[str | int]) -> str:
        """Returns the file, line and field, for the start of an error message."""
        return f"{self._name}, line {self.line(field)}: {'.'.join(map(str, field))}"

    def _add(self, key: str, value: object, document: Document) -> None:
        blocks, earlier = self._blocks.setdefault(_normalize(key), []), self.values.get(key)
        if blocks and isinstance(earlier, list) and isinstance(value, list):
            # Our own messages offer rows such as `ignore: [...]` to paste, and joining those loses nothing.
            blocks.append(_Block(key, document, len(earlier)))
            earlier += value
        elif blocks:
            raise repeated_key_error(self._name, (), blocks[0].located_key, _Block(key, document, 0).located_key)
        else:
            blocks.append(_Block(key, document, 0))
            if value is not None:
                self.values[key] = value


def _normalize(key: str) -> str:
    """`ramPart` may also be written `ram_part`, and a model's name in any case."""
    return key.strip().replace("_", "").casefold()
