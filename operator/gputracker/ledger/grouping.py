"""Parses the value of `--by`."""

from collections.abc import Sequence

from gputracker.ledger.periods import ArgumentError

LABEL = "label:"
# For two groups, the word that users read differs from the JSON key. Both are accepted.
_KEYS = {"job": "workload", "person": "user"}


def groups_in(by: str, kinds: Sequence[str]) -> list[str]:
    """Returns the comma-separated groups. Each is one of `kinds`, or `label:` and a label's name."""
    groups = []
    for part in by.replace("=", ":").split(","):
        kind, _, label = (piece.strip() for piece in part.partition(":"))
        kind = _KEYS.get(kind.lower(), kind.lower())
        if (kind == "label") != bool(label) or not (label or kind in kinds):
            words = {key: word for word, key in _KEYS.items()}
            raise ArgumentError("by", f"must be {', '.join(words.get(key, key) for key in kinds)} or label:NAME")
        groups.append(LABEL + label if label else kind)
    return list(dict.fromkeys(groups))
