"""/api/v1/fleet: the questions about the present, for the web page and for any other client."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter

from gputracker.answers.answer import NOT_IN_CLUSTER, NotInClusterError, Viewer
from gputracker.answers.node_cards import NodeCards, answer_node_cards
from gputracker.answers.nodes import Fleet, NodesQuestion, answer_nodes
from gputracker.answers.pending import Pending, PendingQuestion, answer_pending
from gputracker.answers.status import Status, StatusQuestion, answer_status
from gputracker.answers.who import Holdings, WhoQuestion, answer_who
from gputracker.api.caller import Caller, Who
from gputracker.api.drain.state import DrainProgress, drain_of
from gputracker.api.errors import RestError, not_found
from gputracker.api.routes.parameters import Filters, Name, NamespaceName, OutputFormat, ShortText, TidyOrNone
from gputracker.api.typed_replies import Encoded, Output, typed_reply
from gputracker.ledger.errors import UserError
from gputracker.ledger.places import HiddenLevelError
from gputracker.presentation.node_cards_result import node_cards_result
from gputracker.presentation.nodes_result import nodes_result
from gputracker.presentation.pending_result import pending_result
from gputracker.presentation.replies import Replies, Reply
from gputracker.presentation.result import Result
from gputracker.presentation.status_result import status_result
from gputracker.presentation.view import AS_CSV
from gputracker.presentation.who_result import who_result
from gputracker.resources import kinds
from gputracker.scheduling.waiting.rows import REASON_MEANINGS

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])
_Answer = TypeVar("_Answer", bound=msgspec.Struct)


class NodeCardsWithDrain(NodeCards):
    drain: DrainProgress | None


class ReasonMeanings(msgspec.Struct):
    reasons: dict[str, str]


@router.get("")
@typed_reply
async def fleet(
    caller: Who,
    wanted: Filters,
    drains: bool = False,
    drainable: bool = False,
    gpu_nodes: bool = False,
    output: OutputFormat = Output.JSON,
) -> Encoded[Fleet]:
    """Returns every node that has cards, and the totals of those nodes and of each pool.

    `cards` has a letter for each card: f is free, p partly allocated, h allocated, i allocated but idle, t overheated,
    d unhealthy, c on a cordoned node, s on a node that is not Ready, o on a node that is out of service, u not managed,
    and n not counted.

    `drains` adds whether each node could be drained, `drainable` keeps only those that could, and `gpu_nodes` adds the
    GPUNode objects.
    """
    await caller.require("list", kinds.NODE)
    await caller.require("list", kinds.POD)
    question = NodesQuestion(wanted, drains, drainable, gpu_nodes)
    answer = partial(answer_nodes, question, caller.snapshot())
    return await _shared(caller, question, answer, output, lambda fleet: nodes_result(Reply(fleet), question, AS_CSV))


@router.get("/status")
@typed_reply
async def status(
    caller: Who,
    wanted: Filters,
    by: ShortText = None,
    rights_in: Annotated[NamespaceName | None, TidyOrNone] = None,
    output: OutputFormat = Output.JSON,
) -> Encoded[Status]:
    """Returns the totals of `gputracker status`, to anyone who may list the pods of a namespace.

    `by` is model (the default), driver, cuda, pool, a place such as zone, block, rack or clique, or label:KEY. A label
    that is not of a place, or that names nodes, needs the right to list nodes and all pods.

    `rights_in` names the namespace whose pods you may list. Unlike the filter `namespace`, it leaves out no node.
    """
    if await caller.sees_fleet():
        viewer = Viewer()
    else:
        namespaces = {*wanted.values("namespace")} or {rights_in or caller.identity.namespace or ""}
        # Any other filter would show which nodes exist, or what other tenants run.
        if wanted.without("namespace", "model", "pool") or len(namespaces) > 1:
            raise RestError(403, "That filter needs the right to list nodes and all pods")
        await caller.require("list", kinds.POD, namespaces.pop())
        viewer = Viewer(sees_nodes=False, namespaces=frozenset())
    try:
        question = StatusQuestion.of(by or "model", wanted)
        answer = partial(answer_status, question, viewer, caller.snapshot())
        return await _shared(
            caller,
            (question, viewer),
            answer,
            output,
            lambda totals: status_result(Replies.of_one(totals), question, AS_CSV),
        )
    except HiddenLevelError as error:
        raise RestError(403, str(error)) from None
    except UserError as error:
        code = NOT_IN_CLUSTER if isinstance(error, NotInClusterError) else ""
        raise RestError(400, str(error), code, field="by") from None


@router.get("/node-names", include_in_schema=False)
async def existing_nodes(caller: Who, wanted: Filters) -> list[str]:
    """Returns those of the filter's nodes that exist, with or without cards."""
    await caller.require("list", kinds.NODE)
    return [name for name in wanted.values("node") if name in caller.ledger().nodes]


@router.get("/nodes/{node_id}")
@typed_reply
async def node_cards(caller: Who, node_id: Name, output: OutputFormat = Output.JSON) -> Encoded[NodeCardsWithDrain]:
    """Returns each card's state, holders and readings, and the node's faults. Only pods you may list are named."""
    await caller.require("list", kinds.NODE)
    snapshot = caller.snapshot()
    if (account := snapshot.ledger.accounts.get(node_id)) is None:
        raise not_found("GPU node", node_id)
    pods = snapshot.ledger.pods.get(node_id, {}).values()
    hit_namespaces = {hit.namespace for fault in account.fault_records.recorded for hit in fault.pods}
    viewer = await caller.viewer(lambda: hit_namespaces.union(pod.namespace for pod in pods))
    visible = [pod for pod in pods if viewer.sees(pod.namespace)]
    drain = drain_of(account.node, visible, caller.service.unrecorded_drains.get(node_id), snapshot.now)
    cards = NodeCardsWithDrain(drain=drain, **msgspec.structs.asdict(answer_node_cards(account, viewer, snapshot)))
    return output.of(cards, node_cards_result)


@router.get("/holdings")
@typed_reply
async def holdings(
    caller: Who, wanted: Filters, by: ShortText = None, idle: bool = False, output: OutputFormat = Output.JSON
) -> Encoded[Holdings]:
    """Returns who holds cards. `by` is namespace, job, pod, person or label:NAME; the default is `job,person`.

    `idle` keeps only the pods that have an idle card, and puts the rows with the most wasted GPU-hours first.
    """
    viewer, snapshot = await caller.require_pods(wanted), caller.snapshot()
    question = WhoQuestion.of(by or "job,person", wanted, only_idle=idle)
    answer = partial(answer_who, question, viewer, snapshot)
    return await _shared(
        caller, (question, viewer), answer, output, lambda held: who_result(Reply(held), question, AS_CSV)
    )


@router.get("/pending")
@typed_reply
async def waiting_pods(
    caller: Who, wanted: Filters, brief: bool = False, output: OutputFormat = Output.JSON
) -> Encoded[Pending]:
    """Returns why each GPU job waits. `pending` has a row for each pod, and `jobs` a row for each job.

    A cause names nodes only if you may list them, and holders only in the namespaces whose pods you may list.
    With `brief` you get a general sentence for each reason.
    """
    viewer, snapshot, question = await caller.require_pods(wanted), caller.snapshot(), PendingQuestion(wanted, brief)
    answer = partial(answer_pending, question, viewer, snapshot, await caller.waits(snapshot))
    return await _shared(caller, (question, viewer), answer, output, lambda waits: pending_result(Reply(waits), AS_CSV))


@router.get("/reasons")
@typed_reply
async def reasons(_: Who) -> ReasonMeanings:
    """Returns a general sentence for each reason that a job can wait for."""
    return ReasonMeanings(REASON_MEANINGS)


async def _shared(
    caller: Caller, key: Hashable, answer: Callable[[], _Answer], output: Output, table_of: Callable[[_Answer], Result]
) -> Encoded[_Answer]:
    """Answers and encodes in a thread, once for all callers who ask the same question with the same rights."""
    return await caller.compute_shared((key, output), lambda: output.of(answer(), table_of))
