"""Works out what an hour of a node costs."""

import re
from collections.abc import Sequence
from decimal import Decimal

from gputracker.ledger.catalog.names import spelling
from gputracker.ledger.inventory import Card
from gputracker.ledger.settings import Settings

_DECIMAL = re.compile(r"[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12}")


def node_price(stated: str | None, cards: Sequence[Card], settings: Settings) -> tuple[Decimal | None, list[str]]:
    """Returns the GPUNode's costPerHour, or else the sum of its cards' prices, and any error in costPerHour."""
    if stated is not None and stated.strip():
        if _DECIMAL.fullmatch(stated.strip()):
            return Decimal(stated.strip()), []
        return None, [f'spec.costPerHour {stated[:40]!r} is not a decimal number: write it like "2.50".']
    if not cards or not settings.prices:
        return None, []
    prices = [_configured_price(card, settings) for card in cards]
    return None if None in prices else sum(filter(None, prices), Decimal(0)), []


def is_model(asked: str, card: Card) -> bool:
    """Returns whether the card is what a user means by this name: `A100` matches every A100, but not an A10."""
    name, model = spelling(asked), spelling(card.model or "")
    sold_with = {f"{round(card.vram_bytes / 2**30)}gb"} if card.vram_bytes else set()
    return name.family in (model.family, model.family.removeprefix("rtx")) and name.traits <= model.traits | sold_with


def _configured_price(card: Card, settings: Settings) -> Decimal | None:
    fitting = (name for name in settings.prices if card.model and is_model(name, card))
    closest = max(fitting, key=lambda name: len(spelling(name).traits), default=None)
    if closest is None or card.part is None:
        return None
    return settings.prices[closest] * card.part.numerator / card.part.denominator
