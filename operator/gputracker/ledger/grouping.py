"""Parses the value of `--by`."""

from collections.abc import Sequence

from gputracker.ledger.periods import ArgumentError

LABEL = "label:"


def groups_in(by: str, kinds: Sequence[str]) -> list[str]:
    """Returns the comma-separated groups. Each is one of `kinds`, or `label:` and a label's name."""
    groups = []
    for part in by.replace("=", ":").split(","):
        kind, _, label = (piece.strip() for piece in part.partition(":"))
        if (kind.lower() == "label") != bool(label) or not (label or kind.lower() in kinds):
            raise ArgumentError("by", f"must be {', '.join(kinds)} or label:NAME")
        groups.append(LABEL + label if label else kind.lower())
    return list(dict.fromkeys(groups))
