"""The table of one node's cards."""

from gputracker.answers.node_cards import NodeCards
from gputracker.presentation.history_results import mark_guess
from gputracker.presentation.result import Result

_READINGS = ("load", "memory_used_bytes", "memory_bytes", "temperature_celsius", "power_watts")


def node_cards_result(answer: NodeCards) -> Result:
    """A holder with ? is on the node, and it is unknown which card it has."""
    rows = [
        [
            answer.name,
            card.index,
            card.model,
            card.uuid,
            card.state and card.state.name.lower(),
            card.fault,
            ";".join(mark_guess(f"{pod.namespace}/{pod.name}", pod.attribution) for pod in card.holders),
            *(getattr(card, key) for key in _READINGS),
        ]
        for card in answer.cards
    ]
    columns = ("node", "card", "model", "uuid", "state", "fault", "holders", *_READINGS)
    return Result(lambda: answer, columns, rows, notes=answer.notes, items_at="cards")
