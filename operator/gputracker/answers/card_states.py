"""The state of each card of a node."""

import enum

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.readings import NodeReading, reading_of
from gputracker.ledger.usage import is_idle


class CardState(enum.StrEnum):
    """Each value is one letter, so that the list of a large fleet stays small."""

    FREE = "f"
    PARTLY_ALLOCATED = "p"
    ALLOCATED = "h"
    IDLE = "i"
    OVERHEATED = "t"
    UNHEALTHY = "d"
    CORDONED = "c"
    NOT_READY = "s"
    OUT_OF_SERVICE = "o"
    NOT_MANAGED = "u"
    NOT_COUNTED = "n"


def card_states(account: NodeAccount, reading: NodeReading | None) -> list[CardState]:
    if not account.node.ready:
        return [CardState.NOT_READY for _ in account.cards]
    allocated = account.allocated_by_card()
    return [_card_state(account, reading, index, share) for index, share in enumerate(allocated)]


def _card_state(account: NodeAccount, reading: NodeReading | None, index: int, allocated: float) -> CardState:
    card_reading = reading_of(index, account.cards[index], reading)
    if index in account.unhealthy:
        return CardState.UNHEALTHY
    if card_reading and card_reading.overheated:
        return CardState.OVERHEATED
    if index not in account.managed:
        return CardState.NOT_MANAGED
    if not allocated:
        if account.failure:
            return CardState.NOT_COUNTED
        if account.node.out_of_service:
            return CardState.OUT_OF_SERVICE
        return CardState.CORDONED if account.node.cordoned else CardState.FREE
    if card_reading and card_reading.utilization is not None and is_idle(card_reading.utilization):
        return CardState.IDLE
    return CardState.PARTLY_ALLOCATED if allocated < 0.999 else CardState.ALLOCATED
