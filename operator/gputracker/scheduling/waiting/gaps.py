"""Says which waiting jobs cannot be seen, because their kind could not be read."""

from collections import defaultdict

from gputracker.ledger.ledger import Ledger
from gputracker.ledger.tables import CONTROLLERS
from gputracker.scheduling.queues.registry import SYSTEMS


def unseen_waits(ledger: Ledger, namespace: str = "") -> list[str]:
    """A kind that the cluster does not serve hides nothing."""
    by_cause: defaultdict[str, list[str]] = defaultdict(list)
    for table in (*CONTROLLERS, *(kind.entries for kind in SYSTEMS)):
        if (gap := ledger.tables.gap(table, namespace)) and gap.cause != "absent":
            by_cause[gap.in_words("{}")].append(table.name)
    return [
        f"A job that has no pod yet may be missed: {words.replace('{}', ', '.join(names), 1)}."
        for words, names in by_cause.items()
    ]
