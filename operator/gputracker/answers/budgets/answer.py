"""The typed answer about budgets, which their status, the metrics, REST and the command line all present."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

from gputracker.answers.answer import Answer
from gputracker.answers.filters import Filter, Subject
from gputracker.ledger.gpu_budgets import GPUBudget

Accuracy = Literal["Exact", "LowerBound", "Approximate", "Unknown"]
# The first three are the phases of a budget that has figures. The others say why a budget has none.
Reason = Literal[
    "Active",
    "NotStarted",
    "Ended",
    "Counting",
    "NoHistory",
    "HistoryUnavailable",
    "NoPrices",
    "InvalidSpec",
    "LabelNotRecorded",
    "NamespacesNotAllowed",
    "TooManyBudgets",
]
# A budget is nearly exhausted from this part of its limit on.
NEARLY_EXHAUSTED = 0.8


class BudgetEntry(Struct, kw_only=True, frozen=True):
    """`limit`, `used`, `remaining` and `recent_use_per_day` are in `currency`, or in GPU-hours if that is null."""

    namespace: str
    name: str
    reason: Reason
    limit: float | None = None
    currency: str | None = None
    used: float | None = None
    remaining: float | None = None
    used_gpu_hours: float | None = None
    # How `used` relates to the true figure. If it is a lower bound, `remaining` and `runs_out_at` are upper bounds.
    accuracy: Accuracy = "Unknown"
    exhausted: bool | None = None
    # Whether at least 80% is used.
    nearly_exhausted: bool | None = None
    # Whether the recent rate uses up what remains before the period ends. Only then is `runs_out_at` set.
    runs_out_early: bool | None = None
    runs_out_at: str | None = None
    recent_use_per_day: float | None = None
    # The hours of history that the recent rate is the mean of.
    recent_hours: float | None = None
    start: str | None = None
    end: str | None = None
    timezone: str | None = None
    counted_until: str | None = None
    # Why the figures are not exact, or are missing.
    notes: list[str] = []


class BudgetsAnswer(Answer, kw_only=True):
    budgets: list[BudgetEntry]


# By namespace and name.
Budgets = Mapping[str, Mapping[str, GPUBudget]]
Entries = Mapping[GPUBudget, BudgetEntry]


def without_figures(budget: GPUBudget, reason: Reason, note: str, currency: str) -> BudgetEntry:
    """`currency` is the operator's."""
    return BudgetEntry(
        namespace=budget.namespace,
        name=budget.name,
        reason=reason,
        limit=budget.limit,
        currency=(budget.currency or currency) if budget.in_money else None,
        notes=[note],
    )


def answer_budgets(budgets: Budgets, entries: Entries, namespace: str | None, currency: str) -> BudgetsAnswer:
    """Returns the budgets of one namespace, or of all. The caller must have the right to list those."""
    chosen = [budgets.get(namespace, {})] if namespace else [budgets[name] for name in sorted(budgets)]
    return BudgetsAnswer(
        budgets=[
            entries.get(budget) or without_figures(budget, "Counting", "Its history is still being read.", currency)
            for by_name in chosen
            for _, budget in sorted(by_name.items())
        ]
    )


def matching_budgets(answer: BudgetsAnswer, wanted: Filter) -> BudgetsAnswer:
    def subject(entry: BudgetEntry) -> Subject:
        states = (entry.reason, "exhausted" if entry.exhausted else "")
        return Subject(namespaces=(entry.namespace,), states=states, other_text=(entry.name, *entry.notes))

    return structs.replace(answer, budgets=[entry for entry in answer.budgets if wanted.matches(subject(entry))])
