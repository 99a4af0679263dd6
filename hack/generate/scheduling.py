"""Makes the page of the reasons for a wait, the kinds of job, and the labels of places."""

from collections import defaultdict
from collections.abc import Iterator

from gputracker.cluster.decode.job_kinds.registry import COMPANIONS, JOB_KINDS, KINDS_WITH_CREATORS
from gputracker.ledger.place_labels import KNOWN_LABELS
from gputracker.scheduling.waiting.rows import REASON_MEANINGS
from gputracker.scheduling.waiting.wait_classes import CLASS_OF_REASON
from hack.generate.markdown import code, table


def page() -> Iterator[str]:
    yield "# Reasons, kinds of job and places"
    yield "## Reasons for a wait"
    yield (
        "[`pending`](../jobs.md#why-a-job-waits) gives one of these reasons.\n"
        "[`demand`](../history.md#demand) adds up the waits by their class."
    )
    reasons = ((code(reason), meaning, CLASS_OF_REASON[reason]) for reason, meaning in REASON_MEANINGS.items())
    yield table(("reason", "meaning", "class"), reasons)

    yield "## Kinds of job"
    yield (
        "[`fit`](../jobs.md#kinds-of-job) reads these kinds. The [creator policy](../security.md#verified-names)\n"
        "covers pods, and the kinds that are marked in the last column."
    )
    kinds = ((row.kind, code(row.group or "v1"), "yes" if row in KINDS_WITH_CREATORS else "") for row in JOB_KINDS)
    yield table(("kind", "API group", "creator policy"), kinds)
    yield f"A job may refer to objects of these kinds, which must then be in the same file: {', '.join(COMPANIONS)}."

    yield "## Labels of places"
    yield "`status --by` and `fit --within` find these node labels by any of the words beside them."
    yield "Letter case, hyphens and underscores in a word do not matter, so `nvlink-domain` works too."
    keys_by_words = defaultdict(list)
    for label in KNOWN_LABELS.values():
        keys_by_words[tuple(dict.fromkeys((*label.names, *label.stands_for)))].append(label.key)
    yield table(("label", "words"), ((code(*keys), code(*words)) for words, keys in keys_by_words.items()))
