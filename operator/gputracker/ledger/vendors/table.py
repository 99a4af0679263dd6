"""Resources that need no module of their own: each unit is a card, or a fixed part of one."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import partial

from gputracker.ledger.inventory import Card, Inventory, Unit
from gputracker.ledger.settings import ResourceRow
from gputracker.ledger.vendors.labels import LabelReader, ceiling, even_unit
from gputracker.ledger.vendors.scheme import DiscoveryInput, Scheme, one_of

_ROWS = (
    # https://github.com/Deep-Spark/ix-device-plugin
    ResourceRow("iluvatar.com/gpu", "Iluvatar"),
    ResourceRow("iluvatar.ai/gpu", "Iluvatar"),
    # https://github.com/Ascend/ascend-device-plugin
    ResourceRow("huawei.com/Ascend910", "Huawei", "Ascend 910"),
    ResourceRow("huawei.com/Ascend310", "Huawei", "Ascend 310"),
    ResourceRow("huawei.com/Ascend310P", "Huawei", "Ascend 310P"),
    # https://github.com/HabanaAI/habanalabs-k8s-device-plugin, https://github.com/HabanaAI/gaudi-feature-discovery
    ResourceRow("habana.ai/gaudi", "Intel", "Gaudi", "habana.ai/product.name"),
    # https://github.com/Project-HAMi/HAMi/tree/master/pkg/device/metax
    ResourceRow("metax-tech.com/gpu", "MetaX"),
)


_MEASURE = re.compile(r"(?:[-_.]?(?:cores?|mem(?:ory)?|num(?:ber)?|count|device|percent(?:age)?|ratio))+$")


def family_of(resource: str) -> str:
    """Returns the name without its measure, so that `vcuda-core` and `vcuda-memory` map to the same cards."""
    return _MEASURE.sub("", resource.casefold())


def schemes_of(rows: Iterable[ResourceRow]) -> list[Scheme]:
    families: defaultdict[str, list[ResourceRow]] = defaultdict(list)
    for row in rows:
        families[family_of(row.resource)].append(row)
    return [
        Scheme(
            name=family[0].resource,
            discover=partial(_discover, family),
            counts=one_of(*(row.resource for row in family)),
        )
        for family in families.values()
    ]


def _discover(family: list[ResourceRow], facts: DiscoveryInput) -> Inventory | None:
    if not (rows := [row for row in family if row.resource in facts.node.capacity]):
        return None
    reader = LabelReader(facts.node)
    cards = {row: ceiling(reader.capacity(row.resource), row.units_per_card) for row in rows}
    row = min(cards, key=lambda row: cards[row] or math.inf)
    count = reader.plausible(cards[row], row.resource)
    others = [
        Unit(other.resource, Fraction(count, reader.capacity(other.resource)), tuple(range(count)), expected=0)
        for other in cards
        if other != row and cards[other]
    ]
    model = (row.model_label and reader.text("product", row.model_label)) or row.model
    return reader.inventory(
        [Card(row.vendor, model)] * count,
        [even_unit(row.resource, range(count), row.units_per_card), *others],
        "Shared" if row.units_per_card > 1 else "None",
    )


SCHEMES = tuple(schemes_of(_ROWS))
