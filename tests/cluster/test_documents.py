import io
import json

import pytest
import yaml

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.cluster.dumps import documents
from gputracker.ledger.errors import UserError
from gputracker.ledger.settings import Settings
from hack.builders import gpu_node, pod
from hack.dumps import load_dump
from tests.ledgers import dump_of, ledger_of

DUMP = dump_of(gpu_node("a"), gpu_node("b", 2).time_sliced(4), pod("p").on("a").gpus(3).annotated("note", "é\n二"))
ITEMS = DUMP["items"]


def typed(kind):
    bare = [{key: value for key, value in one.items() if key != "kind"} for one in ITEMS if one["kind"] == kind]
    return {"kind": f"{kind}List", "items": bare}


TEXTS = {
    "json": json.dumps(DUMP, indent=4, ensure_ascii=False),
    "json array": json.dumps(ITEMS),
    "json lines": "\n".join(map(json.dumps, ITEMS)),
    "the API's own lists": json.dumps(typed("Node")) + json.dumps(typed("Pod")),
    "yaml": yaml.safe_dump(DUMP, allow_unicode=True),
    "yaml documents": f"# saved by hand\n---\n---\n{yaml.safe_dump_all(ITEMS)}---\n",
    "yaml appended": yaml.safe_dump(dump_of(*ITEMS[:2])) + yaml.safe_dump(dump_of(ITEMS[2])),
}


def load(data):
    return load_dump(io.BytesIO(data), Cache(Settings(), Clock(lambda: 0)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("form", TEXTS)
def test_a_dump_reads_the_same_however_it_was_saved(form, line_end, encoding):
    loaded = load(TEXTS[form].replace("\n", line_end).encode(encoding))
    assert loaded.ledger().accounts == ledger_of(*ITEMS).accounts


def test_one_object_is_a_dump_whose_holdings_are_unknown():
    loaded = load(json.dumps(ITEMS[0]).encode())
    assert (list(loaded.ledger().nodes), loaded.ledger().holdings_known) == (["a"], False)


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_no_truncated_dump_passes_for_a_whole_one(form):
    data = TEXTS[form].encode()
    for length in range(0, len(data) - 6, 37):
        with pytest.raises(UserError):
            load(data[:length])


BOMB = "a: &a [x, x]\n" + "".join(f"k{n}: &a [{', '.join(['*a'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "has no Node"),
        (TEXTS["json"].encode()[:900], "truncated"),
        (b"NAME STATUS\na Ready\n", "no Kubernetes object"),
        (b"\x1f\x8b\x08\x00\xff\xfe", "neither JSON nor YAML"),
        (b'{"kind": "Node", "metadata": {"name": "a"}, "status": {"capacity": {"cpu": "many"}}}', "many"),
        (b"[" * 100_000, "nested"),
        (b"a: " + b"[" * 100_000, "nest(ed|ing)"),
        (BOMB.encode(), "1,000,000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_dump_gets_its_cause(data, cause):
    with pytest.raises(UserError, match=cause):
        load(data)


def test_too_large_a_file_is_refused_unread(tmp_path):
    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(documents.MAX_BYTES + 1)
        with pytest.raises(UserError, match="larger than 8 GiB"):
            next(documents.objects_in(file, "dump"))
