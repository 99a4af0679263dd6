"""Writes the parts of Markdown that the reference pages share."""

from collections.abc import Iterable, Sequence

NOTICE = "Made by `make generate`: change the source, not this file."


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A cell that is None stays empty."""
    return "\n".join([_row(headings), "|---" * len(headings) + "|", *map(_row, rows)])


def code(*names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row(cells: Sequence[object]) -> str:
    texts = ("" if cell is None else " ".join(str(cell).split()) for cell in cells)
    return f"| {' | '.join(map(_escape, texts))} |"


def _escape(text: str) -> str:
    """A bar would end the cell. Outside code, a `<` would begin an HTML tag, and a `*` emphasis."""
    parts = text.replace("|", r"\|").split("`")
    parts[::2] = (part.replace("<", "&lt;").replace("*", r"\*") for part in parts[::2])
    return "`".join(parts)
