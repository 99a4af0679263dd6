"""Explains an empty answer about the present whose filter has a name that may be mistyped."""

import difflib
from collections.abc import Iterator

from gputracker.answers.answer import Viewer
from gputracker.answers.filters import Filter, FilterField, Subject, Term
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.tables import NAMESPACES

# Finding a similar name is slow, so it is not tried among more names than this.
_MOST_NAMES_COMPARED = 2000


def notes_on_mistyped_names(ledger: Ledger, wanted: Filter, viewer: Viewer) -> Iterator[str]:
    """Yields a note for each namespace, job, person or queue that nothing has, among what the caller may see."""
    for term in wanted.only("namespace", "job", "person", "queue").terms:
        if _is_existing_namespace(ledger, term, viewer):
            continue
        if not term.matches(known := _known(ledger, term.field, viewer)):
            name, names = term.values[0], set(filter(None, known.values_of(term.field)))
            similar = difflib.get_close_matches(name, names, 1) if len(names) <= _MOST_NAMES_COMPARED else []
            hint = f"Did you mean {similar[0]}?" if similar else "Check the spelling."
            yield f"No pod that you may see has that {term.field}. {hint}"


def _is_existing_namespace(ledger: Ledger, term: Term, viewer: Viewer) -> bool:
    """Returns whether the term names a namespace that exists, which can be told without reading any pod."""
    visible = filter(viewer.sees, term.values)
    return term.field == "namespace" and any(ledger.tables.get(NAMESPACES, name) for name in visible)


def _known(ledger: Ledger, field: FilterField, viewer: Viewer) -> Subject:
    pods = (pod for pod in ledger.all_pods() if viewer.sees(pod.namespace))
    match field:
        case "namespace":
            existing = (name for _, name in ledger.tables.of(NAMESPACES) if viewer.sees(name))
            return Subject(namespaces={*existing, *(pod.namespace for pod in pods)})
        case "job":
            return Subject(jobs=[str(workload) for workload in {pod.workload for pod in pods}])
        case "person":
            return Subject(persons={pod.life.person for pod in pods})
    return Subject(queues={pod.life.queue for pod in pods})
