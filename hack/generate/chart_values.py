"""Makes the page of the chart's values from the comments in values.yaml.

A comment describes the key below it. It also describes the keys that follow without a comment or an empty line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import yaml

from hack import REPOSITORY
from hack.generate.markdown import code, table

# A value that has no default is in the file as a comment with an example.
_EXAMPLE = re.compile(r"^( *)# (\w+): \[.*\]$", re.MULTILINE)
# The content of these maps is one value, in Kubernetes' own format.
_WHOLE_MAPS = ("resources", "labels")


@dataclass
class _Row:
    keys: list[str]
    defaults: list[str]
    meaning: str

    @property
    def default_cell(self) -> str:
        return code(self.defaults[0]) if len(set(self.defaults)) == 1 else code(*self.defaults)


def page() -> Iterator[str]:
    text = _EXAMPLE.sub(r"\1\2:", (REPOSITORY / "charts/gputracker/values.yaml").read_text())
    root = yaml.compose(text)
    assert isinstance(root, yaml.MappingNode)
    rows = _rows(root, yaml.safe_load(text), text.splitlines(), "")
    yield "# Chart values"
    yield "The chart refuses a value that it does not know. [Install](../install.md) says how to set them."
    yield table(
        ("value", "default", "meaning"), ((code(*row.keys), row.default_cell, _with_links(row.meaning)) for row in rows)
    )


def _rows(node: yaml.MappingNode, values: dict[str, object], lines: list[str], prefix: str) -> list[_Row]:
    rows: list[_Row] = []
    can_continue_row = False
    for key, value_node in node.value:
        name, value, above = prefix + key.value, values[key.value], lines[: key.start_mark.line]
        comment = _last_comment(above)
        if isinstance(value, dict) and value and key.value not in _WHOLE_MAPS:
            if comment:
                rows.append(_Row([name], [], comment))
            rows += _rows(value_node, value, lines, f"{name}.")
            can_continue_row = False
            continue
        if comment:
            rows.append(_Row([], [], comment))
        elif not (can_continue_row and above[-1]):
            raise ValueError(f"values.yaml needs a comment above {name}")
        can_continue_row = True
        rows[-1].keys.append(name)
        if value is not None:
            rows[-1].defaults.append(yaml.safe_dump([value], default_flow_style=True, sort_keys=False).strip()[1:-1])
    return rows


def _last_comment(lines: list[str]) -> str:
    upwards = takewhile(lambda line: line.startswith("#"), map(str.strip, reversed(lines)))
    return " ".join(line.removeprefix("# ") for line in reversed(list(upwards)))


def _with_links(text: str) -> str:
    return re.sub(r"docs/([\w/-]+\.md)", r"[\1](../\1)", text)
