"""For each question about the present: what is read without an operator, and the notes on what could not be read."""

from collections.abc import Callable
from dataclasses import replace

from gputracker.advice.advise import advise
from gputracker.answers.advise import NO_CONTAINER_READINGS, Advice, AdviceQuestion, answer_advise
from gputracker.answers.answer import Viewer
from gputracker.answers.faults import FaultQuestion, FaultsAnswer, faults_from_gpu_nodes
from gputracker.answers.fit import FitAnswer, FitQuestion, answer_fit
from gputracker.answers.history_filter import NodePools
from gputracker.answers.nodes import Fleet, NodesQuestion, answer_nodes
from gputracker.answers.pending import Pending, PendingQuestion, answer_pending, find_waits
from gputracker.answers.reclaim import ReclaimPlan, ReclaimQuestion, answer_reclaim
from gputracker.answers.status import Status, StatusQuestion, answer_status
from gputracker.answers.who import Holdings, WhoQuestion, answer_who
from gputracker.cli.direct_reading import DirectReading
from gputracker.cli.sources import Source, ask, note_on_missing_gpu_nodes, unknown_holdings
from gputracker.cluster.decode.tables import (
    OF_ADVICE,
    OF_AUTOSCALERS,
    OF_DRAINS,
    OF_MANIFESTS,
    OF_OWNERS,
    OF_PLACES,
    OF_RECLAIMING,
    OF_WAITS,
)
from gputracker.history.errors import HOW_TO_READ_HISTORY
from gputracker.ledger.periods import Period
from gputracker.ledger.recent_use import RecentUse
from gputracker.presentation.replies import Reply
from gputracker.resources import kinds
from gputracker.telemetry.recent_use import read_recent_use


def status(question: StatusQuestion) -> DirectReading[Status]:
    def answer(source: Source) -> Reply[Status]:
        notes = [*source.notes, *source.unknown_faults()]
        return Reply(answer_status(question, Viewer(), source.snapshot()), notes=notes)

    tables = OF_PLACES if question.is_by_place else OF_OWNERS
    # The totals need no readings, unless the filter asks for idle cards.
    return DirectReading(answer, tables, uses_prometheus=question.wanted.asks_for_idle)


def nodes(question: NodesQuestion) -> DirectReading[Fleet]:
    def answer(source: Source) -> Reply[Fleet]:
        if question.only_drainable:
            source.with_all_pods()
        knows_all_pods = source.ledger.holdings_known and not source.loaded.may_not_list_pods
        answerable = replace(question, with_drains=question.with_drains and knows_all_pods)
        fleet = answer_nodes(answerable, source.snapshot(), f"{unknown_holdings(source.loaded)}.")
        return Reply(fleet, notes=[*source.notes, *source.unknown_faults()])

    return DirectReading(answer, OF_DRAINS if question.only_drainable or question.with_drains else OF_OWNERS)


def who(question: WhoQuestion) -> DirectReading[Holdings]:
    def answer(source: Source) -> Reply[Holdings]:
        source = source.with_some_holdings().with_activity().with_suspicions()
        holdings, namespace = answer_who(question, Viewer(), source.snapshot()), question.wanted.value("namespace")
        has_unnamed_row = any(getattr(row, key) is None for row in holdings.holdings for key in question.keys)
        if source.loaded.may_not_list_pods and has_unnamed_row:
            holdings.notes.append("The row without a name also has the pods that you may not read.")
        is_known = source.ledger.holdings_known or (namespace is not None and namespace == source.loaded.only_namespace)
        only_namespace = None if source.ledger.holdings_known else source.loaded.only_namespace
        return Reply(holdings, notes=source.notes, only_namespace=only_namespace, knows_holders=is_known)

    return DirectReading(answer)


def pending(question: PendingQuestion) -> DirectReading[Pending]:
    def answer(source: Source) -> Reply[Pending]:
        snapshot, loaded, wanted = source.with_some_pods().snapshot(), source.loaded, question.wanted
        if not wanted.value("namespace"):
            wanted = wanted.narrowed(namespace=loaded.only_namespace)
        waits = answer_pending(replace(question, wanted=wanted), Viewer(), snapshot, find_waits(snapshot))
        if waits.when_empty and loaded.from_dump and kinds.POD in loaded.missing:
            waits.when_empty = "It is unknown whether a pod is waiting: the dump has no pods."
        if any(job.since for job in waits.jobs):
            waits.notes += source.counted_until("Waits")
        return Reply(waits, notes=source.notes, only_namespace=loaded.only_namespace)

    return DirectReading(answer, (*OF_WAITS, *OF_AUTOSCALERS))


def fit(question_in: Callable[[str], FitQuestion]) -> DirectReading[FitAnswer]:
    """`question_in` takes the namespace of the kubeconfig's context."""

    def answer(source: Source) -> Reply[FitAnswer]:
        verdict = answer_fit(question_in(source.namespace), Viewer(), source.with_some_holdings().snapshot())
        return Reply(verdict, notes=[*source.notes, *source.unknown_faults()])

    return DirectReading(answer, OF_MANIFESTS)


def advice(question: AdviceQuestion) -> DirectReading[Advice]:
    def answer(source: Source) -> Reply[Advice]:
        snapshot, use = source.with_all_pods().snapshot(), RecentUse()
        missing: str | None = "Advice on idle or oversized jobs needs readings: add --prometheus-url."
        if source.access.url:
            use = ask(source.access, lambda prometheus: read_recent_use(prometheus, snapshot.ledger, snapshot.now))
            missing = None if use.cpu else NO_CONTAINER_READINGS
        recommendations = advise(snapshot.ledger, use, snapshot.now)
        return Reply(answer_advise(question, Viewer(), snapshot, recommendations, missing), notes=source.notes)

    return DirectReading(answer, OF_ADVICE)


def reclaim(question: ReclaimQuestion) -> DirectReading[ReclaimPlan]:
    def answer(source: Source) -> Reply[ReclaimPlan]:
        source = source.with_all_pods().with_activity(with_pauses=True)
        return Reply(answer_reclaim(question, Viewer(), source.snapshot()), notes=source.notes)

    return DirectReading(answer, OF_RECLAIMING)


def faults(question: FaultQuestion, period: Callable[[], Period]) -> DirectReading[FaultsAnswer]:
    """The period is read after loading, so that it includes the faults that were first seen then."""

    def answer(source: Source) -> Reply[FaultsAnswer]:
        pools, now = source.loaded.cache.pools_by_node() if question.wanted.values("pool") else None, source.now()
        # For a dump, a period that ends now ends when the dump was made.
        recorded = faults_from_gpu_nodes(question, Viewer(), source.ledger, now, period().up_to(int(now)), pools)
        recorded.notes += [f"{HOW_TO_READ_HISTORY}.", *source.notes, *note_on_missing_gpu_nodes(source)]
        recorded.notes += source.counted_until("Open faults")
        return Reply(recorded)

    return DirectReading(answer)


def pools() -> DirectReading[NodePools]:
    return DirectReading(lambda source: Reply(source.loaded.cache.pools_by_node()))
