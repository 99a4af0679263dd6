"""What `budgets` prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gputracker.answers.budgets.answer import BudgetEntry, BudgetsAnswer
from gputracker.answers.budgets.words import amount_text, day_of, remaining_text, runs_out_text, used_text
from gputracker.ledger.phrases import listed, timestamp
from gputracker.presentation.replies import Reply
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.text import Figure
from gputracker.presentation.view import View
from gputracker.resources.base import seconds

_TABLE = ("NAMESPACE", "NAME", "FIRST DAY", "LAST DAY", "LIMIT", "USED", "REMAINING", "RUNS OUT")
_CSV = [field for field in BudgetEntry.__struct_fields__ if field != "notes"]


def budgets_result(reply: Reply[BudgetsAnswer], view: View) -> Result:
    answer = reply.answer
    notes = [*reply.notes, *answer.notes, *_notes(answer.budgets)]
    if not view.is_table:
        rows = [[getattr(entry, field) for field in _CSV] for entry in answer.budgets]
        return Result(lambda: answer, _CSV, rows, notes=notes, items_at="budgets")
    rows = [_row(entry) for entry in answer.budgets]
    return Result(lambda: answer, _TABLE, rows, "There are no GPUBudgets.", notes, items_at="budgets")


def _row(entry: BudgetEntry) -> list[Cell]:
    amounts = (
        (entry.limit, amount_text(entry.limit, entry.currency)),
        (entry.used, used_text(entry)),
        (entry.remaining, remaining_text(entry)),
    )
    return [
        entry.namespace,
        entry.name,
        day_of(entry.start, entry) if entry.start else None,
        day_of(timestamp(seconds(entry.end) - 1), entry) if entry.end else None,
        *(text if amount is None else Figure.of(amount, text) for amount, text in amounts),
        runs_out_text(entry),
    ]


def _notes(entries: Sequence[BudgetEntry]) -> Iterator[str]:
    """A note that several budgets have, such as a gap in history, is printed once."""
    names_by_note: defaultdict[str, list[str]] = defaultdict(list)
    for entry in entries:
        for note in entry.notes:
            names_by_note[note].append(f"{entry.namespace}/{entry.name}")
    return (f"{listed(names)}: {note}" for note, names in names_by_note.items())
