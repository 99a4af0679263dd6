"""What `advise` prints."""

from gputracker.advice.advise import advise, chosen
from gputracker.cli.options import View
from gputracker.cli.result import Cell, Result
from gputracker.cli.sources import Source, ask
from gputracker.cli.text import Figure
from gputracker.ledger.recent_use import RecentUse
from gputracker.resources.base import Json
from gputracker.scheduling.waiting.gaps import unseen_waits
from gputracker.telemetry.recent_use import read_recent_use


def advise_result(source: Source, view: View, namespace: str | None, resource: str | None, kind: str | None) -> Result:
    ledger, access, now = source.ledger, source.access, source.now()
    history = RecentUse()
    if access.url:
        history = ask(access, lambda prometheus: read_recent_use(prometheus, ledger, now))
    found = [
        one.to_json(ledger.settings.currency) for one in chosen(advise(ledger, history, now), namespace, resource, kind)
    ]
    # New columns of CSV go at its end.
    columns = ("TYPE", "TARGET", "SAVES", "WHAT", "REGAINS", "WORTH")
    columns = (*columns[:3], *columns[4:], "WHAT") if view.is_table else columns
    rows = [[cells[name] for name in columns] for cells in map(_cells, found)]
    notes = source.notes if access.url else [*source.notes, "No history, so no resize: add --prometheus-url."]
    if access.url and not history.cpu:
        notes = [*notes, "Prometheus has no readings of containers, so CPU and memory requests are not judged."]
    notes = [*notes, *unseen_waits(ledger)]
    if found and view.is_table:
        notes.append("SAVES is money, if the node is given up. WORTH is the price of capacity that stays on the bill.")
    data = {"namespace": namespace, "recommendations": found}
    empty = "Nothing to improve."
    return Result(lambda: data, columns, rows, empty, notes, ends_in_prose=True, items_at="recommendations")


def _cells(one: Json) -> dict[str, Cell]:
    gains = one["potential_savings"]
    saves, worth = (
        gains[key] and Figure.of(gains[f"{key}_per_month"], gains[key]) for key in ("cost", "capacity_worth")
    )
    return {
        "TYPE": one["recommendation_type"],
        "TARGET": "/".join(filter(None, (one["target"]["namespace"], one["target"]["name"]))),
        "SAVES": saves,
        "REGAINS": gains["capacity"],
        "WORTH": worth,
        "WHAT": f"{one['reason']} Confidence: {one['confidence']}. {one['id']}",
    }
