"""Packs what `fit` needs of a manifest into one header, and reads that header, or one with a pasted manifest."""

import base64
import contextlib
import io
import zlib
from typing import Any

import msgspec
import yaml

from gputracker.cluster.decode.wire import UNREADABLE
from gputracker.cluster.dumps.documents import MAX_DEPTH, utf8, yaml_parser
from gputracker.cluster.dumps.manifests import MOST_POD_SETS, Contents, Manifest, manifest_of, read_manifest
from gputracker.ledger.errors import UserError
from gputracker.ledger.vendors.sharing_signs import VISIBLE_DEVICES

_MOST_BYTES, _MOST_PASTED_BYTES = 2**20, 2**18
_PASTED = "the manifest"
_COMMANDS = ("command", "args", "httpHeaders")
# kubectl copies the whole object into this annotation.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def pack_manifest(manifest: Manifest) -> str:
    """Of a job it sends only the pod templates, so its parameters, scripts and wrapped Secrets stay here."""
    contents = _without_secrets(msgspec.json.decode(msgspec.json.encode(manifest.contents)))
    return base64.b64encode(zlib.compress(msgspec.json.encode(contents))).decode()


def _without_secrets(value: Any) -> Any:
    """Leaves out the commands and the variables that `fit` does not read, as people put keys into them."""
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    if not isinstance(value, dict):
        return value
    # A label's value is text, so a label with one of these names stays.
    kept = {key: item for key, item in value.items() if key not in _COMMANDS or not isinstance(item, list)}
    kept.pop(_LAST_APPLIED, None)
    if isinstance(variables := kept.get("env"), list):
        kept["env"] = [entry for entry in variables if isinstance(entry, dict) and entry.get("name") == VISIBLE_DEVICES]
    return {key: _without_secrets(item) for key, item in kept.items()}


def unpack_manifest(text: str) -> Manifest:
    try:
        contents = msgspec.json.decode(_inflated(text, _MOST_BYTES), type=Contents)
        _check_sizes(contents)
        return manifest_of(contents)
    except (*UNREADABLE, RecursionError) as error:
        raise UserError(f"the manifest cannot be read: {error}") from None


def unpack_pasted_manifest(text: str, namespace: str) -> Manifest:
    """`text` is JSON or YAML, compressed with zlib and then in base64. `namespace` is for objects that name none."""
    data = utf8(io.BytesIO(_inflated(text, _MOST_PASTED_BYTES)), _PASTED)
    # The reader finds the same mistake again, and describes it.
    with contextlib.suppress(yaml.YAMLError):
        _refuse_large_aliases(data)
    return read_manifest(io.BytesIO(data), _PASTED, namespace)


def _inflated(text: str, most_bytes: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(base64.b64decode(text), most_bytes)
    except (ValueError, zlib.error) as error:
        raise UserError(f"the manifest cannot be read: {error}") from None
    if not inflater.eof:
        raise UserError(f"the manifest cannot be read: it is cut off, or larger than {most_bytes >> 10:,} KiB")
    return data


def _refuse_large_aliases(data: bytes | bytearray) -> None:
    """A few lines of aliases can stand for gigabytes, which the operator would have to hold for one caller."""
    size, parser = 0, yaml_parser(data)
    size_of_anchor: dict[str | None, int] = {}
    # The anchor of each open list or mapping, and the size before it.
    enclosing: list[tuple[str | None, int]] = []
    while (event := parser.get_event()) and len(enclosing) <= MAX_DEPTH:
        if isinstance(event, yaml.AliasEvent):
            size += size_of_anchor.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            size_of_anchor[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            enclosing.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = enclosing.pop()
            size_of_anchor[anchor] = size - before
        if size > _MOST_BYTES:
            raise UserError(f"{_PASTED} is larger than {_MOST_BYTES >> 10:,} KiB with its aliases written out")


def _check_sizes(contents: Contents) -> None:
    """The header comes from the caller, who may not have read a file to make it."""
    stages = [stage for outline in contents.outlines for stage in outline.stages]
    if not all(outline.stages for outline in contents.outlines) or not (stages or contents.others):
        raise ValueError("it has no job")
    if len(stages) + len(contents.others) > MOST_POD_SETS:
        raise ValueError(f"it has more than {MOST_POD_SETS} jobs")
    if any(stamp.count < 0 or stamp.groups < 0 for stage in stages for stamp in stage.templates):
        raise ValueError("it has a negative number of pods")
