"""The filters of the command line, REST and the web page. They apply before anything is added up."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple, cast

from gputracker.ledger.catalog.catalog import BUILT_IN_CATALOG
from gputracker.ledger.errors import UserError
from gputracker.ledger.inventory import Card
from gputracker.ledger.periods import ArgumentError
from gputracker.ledger.pools import UNKNOWN_MODEL
from gputracker.ledger.prices import is_model
from gputracker.ledger.selectors import Selector, SelectorError, parse_selector
from gputracker.ledger.usage import label_name

# `name` is a job's or a pod's name. `team` is a namespace, or the value of a pod's label `team`. `word` is a search
# word, which may occur anywhere in any of the others.
FilterField = Literal[
    "namespace", "team", "job", "pod", "name", "person", "queue", "node", "model", "pool", "state", "word"
]

_SEARCH_TERM = re.compile(
    r'(?:(namespace|team|job|pod|person|user|queue|node|model|pool|state):)?(?:"((?:\\["\\]|[^"])*)"?|(\S+))'
)
_MOST_SEARCH_TERMS = 20
# Phones and word processors type curly quotation marks and apostrophes.
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""')
_TEAM_LABEL = label_name("team")


class Subject(NamedTuple):
    """The names that a filter is compared with, for one pod, node, waiting job, fault or piece of advice."""

    namespaces: Collection[str] = ()
    # Each as `Kind/name`.
    jobs: Collection[str] = ()
    pods: Collection[str] = ()
    persons: Collection[str | None] = ()
    queues: Collection[str | None] = ()
    nodes: Collection[str] = ()
    # One card of each model.
    cards: Collection[Card] = ()
    pools: Collection[str] = ()
    states: Collection[str] = ()
    # The pod's labels that reports can be grouped by, each under its `label_name`.
    labels: Mapping[str, str] = {}
    # Further text that only a search word can match, such as a driver version or a serial number.
    other_text: Collection[str | None] = ()

    def with_pod(self, namespace: str, job: str, pod: str, person: str | None, queue: str | None) -> "Subject":
        return self._replace(namespaces=(namespace,), jobs=(job,), pods=(pod,), persons=(person,), queues=(queue,))

    def names_with_namespace(self) -> Iterator[str]:
        """Jobs and pods are often printed after their namespace, and may be searched for so."""
        return (f"{namespace}/{name}" for namespace in self.namespaces for name in self.values_of("name"))

    def values_of(self, field: FilterField) -> Iterable[str | None]:
        job_names = (name for job in self.jobs for name in (job, job.partition("/")[2]))
        match field:
            case "job":
                return job_names
            case "name":
                return (*job_names, *self.pods, *(f"pod/{pod}" for pod in self.pods))
            case "team":
                return (*self.namespaces, self.labels.get(_TEAM_LABEL))
            case "model":
                return (card.model or UNKNOWN_MODEL for card in self.cards)
            case "word":
                names = (*self.namespaces, *self.jobs, *self.pods, *self.persons, *self.queues, *self.nodes)
                return (
                    *names,
                    *self.values_of("model"),
                    *self.pools,
                    *self.states,
                    *self.labels.values(),
                    *self.other_text,
                )
        values: Collection[str | None] = getattr(self, f"{field}s")
        return values


class Term(NamedTuple):
    field: FilterField
    # In lower case. Any one of them may match.
    values: tuple[str, ...]

    def matches(self, subject: Subject) -> bool:
        texts = [_folded(text) for text in subject.values_of(self.field) if text]
        if self.field == "word":
            if paths := [word.split("/") for word in self.values if "/" in word]:
                # A rack or a block is printed as a path, such as block-2/rack-1, whose parts are separate labels.
                if any(set(texts).issuperset(parts) for parts in paths):
                    return True
                texts += map(_folded, subject.names_with_namespace())
            return any(word in text for word in self.values for text in texts)
        if self.field in ("job", "pod", "name"):
            return any(fnmatchcase(text, pattern) for pattern in self.values for text in texts)
        if self.field == "model" and any(
            _names_model(name, card.model, card.vram_bytes) for name in self.values for card in subject.cards
        ):
            return True
        return any(text in self.values for text in texts)


@dataclass(frozen=True, slots=True)
class Filter:
    """A subject must match every term. A filter without terms is false, so that callers can skip building subjects."""

    terms: tuple[Term, ...] = ()
    # Labels that a node must have. Only the questions about present nodes and their holders take it.
    node_selector: Selector = ()

    @classmethod
    def of(cls, search: str | None = None, **values: str | Sequence[str] | None) -> "Filter":
        """`values` are by field, as the user typed them. `search` is text such as `research model:"H100 SXM5"`."""
        searched = list(_search_terms(search or ""))
        if len(searched) > _MOST_SEARCH_TERMS:
            raise ArgumentError("search", f"must have at most {_MOST_SEARCH_TERMS} words")
        terms = []
        for field, value in (*values.items(), *searched):
            texts = [value] if isinstance(value, str) else value or ()
            if wanted := tuple(_folded(text.strip()) for text in texts if text.strip()):
                terms.append(Term(cast(FilterField, field), wanted))
        return cls(tuple(terms))

    def narrowed(self, selector: str | None = None, **values: str | Sequence[str] | None) -> "Filter":
        """Returns this filter with further terms, and with the label selector of `--selector`."""
        try:
            terms = self.terms + Filter.of(None, **values).terms
            return Filter(terms, self.node_selector + parse_selector(selector or ""))
        except SelectorError as error:
            raise UserError(f"--selector: {error}") from None

    def __bool__(self) -> bool:
        return bool(self.terms or self.node_selector)

    def matches(self, subject: Subject) -> bool:
        return all(term.matches(subject) for term in self.terms)

    def values(self, field: FilterField) -> list[str]:
        return [value for term in self.terms if term.field == field for value in term.values]

    def value(self, field: FilterField) -> str | None:
        return next(iter(self.values(field)), None)

    @property
    def asks_for_idle(self) -> bool:
        return "idle" in (*self.values("state"), *self.values("word"))

    def note_on_states(self, states: str) -> list[str]:
        """Returns a note that lists the valid `states`, if this filter has a state. It explains an empty answer."""
        return [f"The filter `state` here accepts {states}."] if self.values("state") else []

    def only(self, *fields: FilterField) -> "Filter":
        return Filter(tuple(term for term in self.terms if term.field in fields))

    def without(self, *fields: FilterField) -> "Filter":
        return replace(self, terms=tuple(term for term in self.terms if term.field not in fields))


def _folded(text: str) -> str:
    return text.casefold().translate(_STRAIGHT_QUOTES)


def _search_terms(search: str) -> Iterator[tuple[str, str]]:
    """Yields each field with its value. A job or a pod may be given with its namespace."""
    for field, quoted, plain in _SEARCH_TERM.findall(_folded(search)):
        value = re.sub(r'\\(["\\])', r"\1", quoted) or plain
        if (field, value.count("/")) in (("job", 2), ("pod", 1)):
            namespace, _, name = value.partition("/")
            yield from (("namespace", namespace), (field, name))
        else:
            yield "person" if field == "user" else field or "word", value


@lru_cache(maxsize=1024)
def _names_model(name: str, model: str | None, vram_bytes: int | None) -> bool:
    """Accepts a model's short name, and the product name in a node's labels, such as `NVIDIA-H100-80GB-HBM3`."""
    row = BUILT_IN_CATALOG.find(name, vram_bytes)
    return is_model(name, Card(model=model, vram_bytes=vram_bytes)) or bool(row and row.name == model)
