"""Completes the description of each card from readings, GPUs registered by hand and the catalog."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from gputracker.ledger.catalog import Catalog
from gputracker.ledger.inventory import MAX_CARDS_PER_NODE, WHOLE, Card
from gputracker.ledger.readings import NodeReading, reading_of
from gputracker.ledger.records import PodKey, RegisteredGPU

_INDEX_IN_NAME = re.compile(r"-gpu-([0-9]{1,3})$")


def with_readings(cards: Sequence[Card], reading: NodeReading | None, catalog: Catalog) -> tuple[list[Card], list[str]]:
    """Returns the cards with the driver's data, which overrides the labels, and a doubt where their models differ."""
    if reading is None:
        return list(cards), []
    completed, doubts = [], []
    for index, card in enumerate(cards):
        card_reading = reading_of(index, card, reading)
        if card_reading is not None:
            models = [catalog.find(name or "") for name in (card.model, card_reading.model)]
            words = [set((model.base or model.name).split()) for model in models if model]
            if models[0] and models[1] and not words[0] <= words[1]:
                doubts.append(f"Card {index} is labelled {models[0].name}, but its driver says {models[1].name}.")
            card = replace(
                card,
                model=card_reading.model or card.model,
                vram_bytes=card_reading.vram_bytes or card.vram_bytes,
                uuid=card_reading.uuid or card.uuid,
                compute_capability=card_reading.compute_capability or card.compute_capability,
            )
        completed.append(card)
    return completed, doubts


def with_registered(
    cards: list[Card], gpus: Sequence[RegisteredGPU], managed: Sequence[int], catalog: Catalog
) -> tuple[list[Card], dict[PodKey, int]]:
    """Assigns a card to each registered GPU until none is left. Returns the cards and the assigned indices.

    On a node with no known cards, each registered GPU becomes a card.
    """
    if not cards:
        cards = [Card()] * min(len(gpus), MAX_CARDS_PER_NODE)
    cards = list(cards)
    unassigned = dict.fromkeys([*(index for index in managed if index < len(cards)), *range(len(cards))])
    assigned: dict[PodKey, int] = {}
    for gpu in sorted(gpus, key=lambda gpu: (_wanted_index(gpu) is None, gpu.created, gpu.namespace, gpu.name)):
        if not unassigned:
            break
        index = _wanted_index(gpu)
        if index is None or index not in unassigned:
            name = with_catalog_data(Card(model=gpu.model), catalog).model
            index = next(
                (at for at in unassigned if with_catalog_data(cards[at], catalog).model == name), next(iter(unassigned))
            )
        del unassigned[index]
        assigned[gpu.namespace, gpu.name] = index
        card = cards[index]
        cards[index] = replace(card, model=card.model or gpu.model, vram_bytes=card.vram_bytes or gpu.vram_bytes)
    return cards, assigned


@lru_cache(maxsize=1024)
def with_catalog_data(card: Card, catalog: Catalog) -> Card:
    """Returns the card under the catalog's name for it, with the figures that no other source gave."""
    model = catalog.find(card.model or "", card.vram_bytes)
    if model is None:
        return card
    # The figures of a vGPU profile are those of its part already.
    part = WHOLE if model.part != 1 and model.vram_bytes else card.part
    return replace(
        card,
        vendor=card.vendor or model.vendor,
        model=model.name,
        vram_bytes=card.vram_bytes or model.vram_bytes,
        part=part,
        gflops=_part_of(model.gflops, part),
        architecture=model.architecture or card.architecture,
        compute_capability=card.compute_capability or model.compute_capability,
        power_watts=_part_of(model.power_watts, part),
    )


def _part_of(figure: int | None, part: Fraction | None) -> int | None:
    return None if figure is None or part is None else int(figure * part)


def _wanted_index(gpu: RegisteredGPU) -> int | None:
    match = _INDEX_IN_NAME.search(gpu.name)
    return int(match[1]) if match and gpu.name == f"{gpu.node}{match[0]}" else gpu.index
