"""The columns of cards that `status` and `nodes` have in common."""

from gputracker.answers.status import GPUTotals
from gputracker.presentation.view import View


def closed_columns(whole: GPUTotals, view: View) -> list[str]:
    """Returns the columns for unallocated cards that are not free. A table has only those that have any cards."""
    cards = {
        "CORDONED": whole.cordoned_gpus,
        "NOT READY": whole.not_ready_gpus,
        "OUT OF SERVICE": whole.out_of_service_gpus,
    }
    return [column for column, count in cards.items() if count or not view.is_table]


def percent(allocated: float | None, cards: int | None) -> int | None:
    return round(100 * allocated / cards) if cards and allocated is not None else None
