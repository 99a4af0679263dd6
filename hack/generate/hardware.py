"""Makes the pages of the ledger's tables: GPU models, signals of faults, and signs that a node is out of service."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from gputracker.ledger.catalog.rows import BUILT_IN, SOURCES
from gputracker.ledger.faults.signals import APPLICATION_XIDS, SIGNALS
from gputracker.ledger.service_signs import PLATFORMS
from hack.generate.markdown import code, table


def catalog_page() -> Iterator[str]:
    numbers = {source: number for number, source in enumerate(SOURCES.values(), 1)}
    yield "# GPU models"
    yield (
        "TFLOPS are dense FP16, on matrix cores with FP32 accumulation where the card has them. A figure that no\n"
        "source gives is left out. A board that its driver shows as several cards (A16, MI250, Flex 140) has the\n"
        "figures of one. Most sources are public tables that quote the makers' data sheets, not the sheets\n"
        "themselves. The config key [`catalog`](config.md) adds and corrects models."
    )
    rows = []
    for model in BUILT_IN:
        sizes = (model.vram_bytes and model.vram_bytes >> 30, model.gflops and f"{model.gflops / 1000:g}")
        design = (model.architecture, model.compute_capability, model.power_watts)
        sources = ", ".join(str(numbers[source]) for source in model.sources)
        rows.append((model.vendor, model.name, *sizes, *design, sources))
    yield table(("vendor", "model", "GiB", "TFLOPS", "architecture", "compute capability", "watts", "sources"), rows)
    yield "## Sources"
    yield "\n".join(f"{number}. {source}" for source, number in numbers.items())


def out_of_service_page() -> Iterator[str]:
    yield "# Nodes out of service"
    yield (
        "A node with one of these signs, or with a `deletionTimestamp`, is out of service. Its pods still hold their\n"
        "cards, but no other card of it is free, and `fit` never suggests tolerating such a taint. A taint with the\n"
        "effect `PreferNoSchedule` does not count. For any other taint that keeps GPU pods away, `status` says which\n"
        "free cards need a toleration."
    )
    yield (
        "A condition marked *fault* also opens a [fault](../counting.md#faults) on one card. It is only a warning if\n"
        "it names nothing but [harmless Xids](signals.md), or if EKS's reason is a warning or `DCGMError`.\n"
        "The signs were read from each platform's source or docs, and **none was seen on a real cloud**."
    )
    rows = []
    for platform in PLATFORMS:
        for (kind, state, is_fault), signs in groupby(platform.signs, attrgetter("kind", "state", "is_gpu_fault")):
            names = code(*(sign.key if sign.value == "*" else f"{sign.key}={sign.value}" for sign in signs))
            meaning = f"{state} (fault)" if is_fault else state
            rows.append((f"[{platform.name}]({platform.source})", f"{kind} {names}", meaning))
    yield table(("platform", "sign", "the node is"), rows)


def signals_page() -> Iterator[str]:
    yield "# Signals of faults"
    yield (
        "Each of these signals opens a [fault](../counting.md#faults). The severity `Down` makes the card unhealthy,\n"
        "or all cards of the node. A `Warning` is only recorded. If a fault has several signals, the one that comes\n"
        "first in this table is shown as its cause."
    )
    groups = groupby(
        SIGNALS, lambda signal: (", ".join(signal.sources), signal.severity, signal.meaning, signal.action)
    )
    rows = ((code(*(signal.code for signal in signals)), *cells) for cells, signals in groups)
    yield table(("signal", "source", "severity", "meaning", "what to do"), rows)
    yield (
        "Xids are judged by the first step in [NVIDIA's catalog](https://docs.nvidia.com/deploy/xid-errors/).\n"
        "Any other Xid from 46 on is a warning, except these, which a program causes or which need no action:\n"
        f"{', '.join(map(str, sorted(APPLICATION_XIDS)))}."
    )
