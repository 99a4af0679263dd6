"""Reads what a pod says about GPUs outside its resource requests: in annotations, labels and its environment."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import msgspec

from gputracker.cluster.decode import limits
from gputracker.cluster.decode.pod_spec import Demand
from gputracker.cluster.decode.quantities import quantity
from gputracker.cluster.decode.wire import Raw, Wire, shared, shared_map
from gputracker.ledger.vendors import registry
from gputracker.ledger.vendors.registry import KeyMeaning
from gputracker.ledger.vendors.sharing_signs import VISIBLE_DEVICES, names_devices


class GPUAnnotations(NamedTuple):
    # The annotations that a scheme reads, and the parsed quantities among them.
    kept: Mapping[str, str]
    amounts: Mapping[str, Fraction]
    # The amounts of the resources that are requested by annotation.
    resources: Mapping[str, int]
    # The keys that are signs of GPU sharing.
    signs: tuple[str, ...]
    too_many: bool


class _EnvVariable(Wire):
    name: str = ""
    value: str | None = None


class _ContainerEnvironment(Wire):
    env: list[_EnvVariable] | None = None


class _SpecEnvironment(Wire):
    containers: list[_ContainerEnvironment] | None = None


class _PodEnvironment(Wire):
    spec: _SpecEnvironment


_NO_ANNOTATIONS = GPUAnnotations({}, {}, {}, (), too_many=False)
_ENVIRONMENT_DECODER = msgspec.json.Decoder(_PodEnvironment)
_VISIBLE_DEVICES_BYTES = VISIBLE_DEVICES.encode()


def read_annotations(annotations: Mapping[str, str] | None) -> GPUAnnotations:
    if not annotations or not (meanings := _find_gpu_keys(annotations)):
        return _NO_ANNOTATIONS
    read_keys = [key for key, meaning in meanings.items() if meaning.is_read or meaning.is_resource]
    kept: dict[str, str] = {}
    amounts: dict[str, Fraction] = {}
    resources: dict[str, int] = {}
    for key in read_keys[: limits.MOST_ANNOTATIONS]:
        text = _bound_value(key, annotations[key])
        if meanings[key].is_read:
            kept[key] = text
        if meanings[key].is_quantity:
            with contextlib.suppress(ValueError):  # The ledger reports an annotation that has no amount.
                amounts[key] = quantity(text)
        if meanings[key].is_resource and text.isdecimal() and int(text):
            resources[key] = min(int(text), limits.LARGEST_QUANTITY)
    signs = _select_signs(annotations, meanings)
    too_many = len(read_keys) > limits.MOST_ANNOTATIONS
    return GPUAnnotations(shared_map(kept), shared_map(amounts), resources, signs, too_many)


def add_annotated_resources(demand: Demand, resources: Mapping[str, int]) -> Demand:
    """The default scheduler ignores such annotations, and a real request for cards overrides them."""
    if demand.constraints.scheduler == "default-scheduler" or any(map(registry.readers_of, demand.requests)):
        return demand
    return replace(demand, requests=shared_map({**demand.requests, **resources}))


def find_signs(annotations: GPUAnnotations, labels: Mapping[str, str] | None, raw_pod: Raw) -> tuple[str, ...]:
    """Returns the keys that suggest that the pod uses a GPU."""
    signs = annotations.signs
    if labels and (meanings := _find_gpu_keys(labels)):
        signs += _select_signs(labels, meanings)
    if _picks_visible_devices(raw_pod):
        signs += (VISIBLE_DEVICES,)
    return shared(tuple(dict.fromkeys(signs))[: limits.MOST_SIGNS]) if signs else ()


def _find_gpu_keys(metadata: Mapping[str, str]) -> dict[str, KeyMeaning]:
    """Returns the keys that concern GPUs, sorted. An ordinary key costs one cache lookup."""
    keys: Iterable[str] = metadata
    if len(metadata) > limits.MOST_SEARCHED_KEYS:
        # A pod with very many keys must neither slow the decoding nor hide an annotation that is counted.
        read_keys = itertools.islice(filter(registry.is_read_annotation, metadata), limits.MOST_ANNOTATIONS + 1)
        keys = {*itertools.islice(metadata, limits.MOST_SEARCHED_KEYS), *read_keys}
    pairs = [(key, meaning) for key in keys if len(key) <= limits.LONGEST_KEY and (meaning := _meaning_of(key))]
    return dict(sorted(pairs)) if pairs else {}


_meaning_of = lru_cache(maxsize=8192)(registry.meaning_of)


def _select_signs(metadata: Mapping[str, str], meanings: Mapping[str, KeyMeaning]) -> tuple[str, ...]:
    signs = (
        key
        for key, meaning in meanings.items()
        if meaning.sign_values and meaning.sign_values.match(metadata[key][: limits.LONGEST_SIGN])
    )
    return tuple(itertools.islice(signs, limits.MOST_SIGNS))


def _bound_value(key: str, value: str) -> str:
    """A value that is too long is replaced by one that says so, and that no vendor's module can read."""
    longest = limits.LONGEST_LISTING if key in registry.LISTING_ANNOTATIONS else limits.LONGEST_NUMBER
    return value if len(value) <= longest else f"(over {longest} characters)"


def _picks_visible_devices(raw_pod: Raw) -> bool:
    # Decoding every pod's environment would be slow, so it is done only where the variable's name occurs.
    if _VISIBLE_DEVICES_BYTES not in bytes(raw_pod):
        return False
    try:
        containers = _ENVIRONMENT_DECODER.decode(raw_pod).spec.containers or ()
    except msgspec.ValidationError:  # A manifest may have a number as a value, which the API server rejects.
        return False
    return any(
        variable.name == VISIBLE_DEVICES and names_devices((variable.value or "")[: limits.LONGEST_SIGN])
        for container in containers
        for variable in container.env or ()
    )
