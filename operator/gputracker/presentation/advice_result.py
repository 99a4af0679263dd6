"""What `advise` prints."""

from gputracker.answers.advise import Advice, AdviceEntry, AdviceQuestion
from gputracker.presentation.replies import Reply
from gputracker.presentation.result import Cell, Result
from gputracker.presentation.text import Figure
from gputracker.presentation.view import View

_TABLE = ("TYPE", "TARGET", "SAVES", "REGAINS", "WORTH", "WHAT")
_CSV = ("TYPE", "TARGET", "SAVES", "WHAT", "REGAINS", "WORTH")
_LEGEND = (
    "SAVES is the money saved by removing a node. WORTH is the value of the regained capacity; the bill does not fall."
)


def advice_result(reply: Reply[Advice], question: AdviceQuestion, view: View) -> Result:
    advice = reply.answer
    columns = _TABLE if view.is_table else _CSV
    rows = [list(map(_cells(entry).get, columns)) for entry in advice.recommendations]
    notes = [*reply.notes, *filter(None, [advice.message]), *advice.notes]
    if rows and view.is_table:
        notes.append(_LEGEND)
    empty = "No advice matches." if question.wanted or question.type or question.resource else "Nothing to improve."
    return Result(lambda: advice, columns, rows, empty, notes, items_at="recommendations")


def _cells(entry: AdviceEntry) -> dict[str, Cell]:
    savings = entry.potential_savings
    return {
        "TYPE": entry.recommendation_type,
        "TARGET": "/".join(filter(None, (entry.target.namespace, entry.target.name))),
        "SAVES": savings.cost and Figure.of(savings.cost_per_month or 0, savings.cost),
        "REGAINS": savings.capacity,
        "WORTH": savings.capacity_worth and Figure.of(savings.capacity_worth_per_month or 0, savings.capacity_worth),
        "WHAT": f"{entry.reason} Confidence: {entry.confidence}. ID: {entry.id}",
    }
