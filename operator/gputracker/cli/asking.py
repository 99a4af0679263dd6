"""Puts one question to each cluster: to its operator where that works, and otherwise to its objects."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import msgspec

from gputracker import __version__
from gputracker.answers.answer import NOT_IN_CLUSTER
from gputracker.answers.filters import Filter
from gputracker.cli.direct_reading import DirectReading, answer_directly
from gputracker.cli.operator_link import (
    OperatorLink,
    OperatorUnavailableError,
    QuestionRefusedError,
    ReaderRole,
    link_to,
)
from gputracker.cli.options import Where
from gputracker.cluster.client import ApiError
from gputracker.cluster.kubeconfig import context_names
from gputracker.ledger.errors import UserError
from gputracker.presentation.replies import Replies, Reply
from gputracker.resources import kinds
from gputracker.telemetry.access import PrometheusAccess

_Answer = TypeVar("_Answer")
# One of several clusters must answer its first request within this time.
_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class OperatorRequest(Generic[_Answer]):
    # Below /api/v1.
    route: str
    decode: Callable[[bytes], _Answer]
    # Those that are None or False are not sent.
    parameters: Mapping[str, object] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Question(Generic[_Answer]):
    wanted: Filter
    # How to ask the operator, given the context's namespace, and how to answer without it. Either may be None.
    request: Callable[[str], OperatorRequest[_Answer]] | None
    directly: DirectReading[_Answer] | None
    # Set if the question is always about one namespace. It returns that namespace, given the context's.
    namespace: Callable[[str], str] | None = None
    # False if the answer covers the whole cluster even for a user who may see only one namespace.
    lists_pods: bool = True
    # A user who may list nodes and one of these kinds reads the objects, if the operator shows only one namespace.
    wider_with: Sequence[kinds.Kind] = (kinds.POD,)
    roles: Sequence[ReaderRole] = ("fleet",)
    # False if a node that the filter names may have been deleted.
    needs_nodes_to_exist: bool = True
    # A sentence that is added to the error if no operator was found.
    without_operator: str = ""

    def scope(self, usual_namespace: str) -> str:
        """Returns the namespace to read for a user who may see only one."""
        if named := self.wanted.value("namespace"):
            return named
        return self.namespace(usual_namespace) if self.namespace else usual_namespace


def ask_clusters(question: Question[_Answer], where: Where, access: PrometheusAccess | None = None) -> Replies[_Answer]:
    """It is an error only if no cluster has an answer."""
    names = [] if where.dumps else _contexts(where)
    replies = Replies[_Answer](several=where.all_contexts or len(names) > 1)
    if where.operator_url and replies.several:
        raise UserError("--operator-url is the address of one cluster's operator: give only one --context")
    # A credential plugin may prompt the user, so the links are made one by one, before any request is timed.
    links = dict(_links(where, names, replies))
    why_direct = asyncio.run(_ask_operators(question, links, replies, where.reason_to_skip_operator(access)))
    if question.directly and (why_direct or where.dumps):
        clients = {name: links[name].client for name in why_direct}
        named_nodes = question.wanted.values("node") if question.needs_nodes_to_exist else []
        answer_directly(question.directly, question.scope, named_nodes, where, access, clients, replies)
    for name in names:  # This also puts the replies in the order of the contexts.
        _complete_outcome(question, name, links.get(name), why_direct.get(name), replies)
    replies.count_each_cluster_once()
    replies.require_an_answer()
    return replies


def _complete_outcome(
    question: Question[_Answer], name: str, link: OperatorLink | None, why_direct: str | None, replies: Replies[_Answer]
) -> None:
    """Adds to a cluster's reply, or to its error, why its operator did not answer."""
    operator_uid = link.cluster_uid if link else None
    if link and (reply := replies.by_cluster.pop(name, None)):
        replies.by_cluster[name] = replace(
            reply,
            source=f"{reply.source}, because {why_direct}" if why_direct else reply.source,
            uids={*reply.uids, *filter(None, [operator_uid])},
            only_namespace=question.scope(link.client.credentials.namespace)
            if question.namespace
            else reply.only_namespace,
        )
    elif why_direct and not question.directly:
        replies.missed[name] = why_direct
    elif why_direct and operator_uid and name in replies.missed:
        replies.missed[name] = f"{why_direct}. Without the operator: {replies.missed[name]}"
    if name in replies.missed and question.without_operator and not operator_uid:
        replies.missed[name] += f". {question.without_operator}"


def _contexts(where: Where) -> list[str]:
    """The empty name stands for the current context."""
    if where.all_contexts:
        return context_names(where.kubeconfig)
    return list(dict.fromkeys(where.contexts or [os.environ.get("GPUTRACKER_CONTEXT", "")]))


def _links(where: Where, names: Sequence[str], replies: Replies[_Answer]) -> Iterator[tuple[str, OperatorLink]]:
    for name in names:
        try:
            if name not in where.links:
                where.links[name] = link_to(where.kubeconfig, name, where.operator_url, where.own_namespace)
            yield name, where.links[name]
        except UserError as error:
            replies.missed[name] = str(error)


async def _ask_operators(
    question: Question[_Answer],
    links: Mapping[str, OperatorLink],
    replies: Replies[_Answer],
    reason_to_skip: str | None,
) -> dict[str, str]:
    """Returns, by cluster, why its objects are to be read in place of asking its operator."""
    why_direct: dict[str, str] = {}

    async def ask(name: str, link: OperatorLink) -> None:
        try:
            async with link.opened():
                if replies.several:
                    await asyncio.wait_for(_probe(link), _PATIENCE_SECONDS)
                if reason_to_skip or not question.request:
                    why_direct[name] = reason_to_skip or "no operator answers this"
                else:
                    request = question.request(link.client.credentials.namespace)
                    replies.by_cluster[name] = await _ask_operator(question, request, link)
        except OperatorUnavailableError as error:
            # If all who watch turned to listing the cluster whenever the operator restarts, they would overload it.
            (replies.missed if link.has_answered else why_direct)[name] = str(error)
        except QuestionRefusedError as error:
            (replies.not_applicable if error.code == NOT_IN_CLUSTER else replies.missed)[name] = str(error)
        except TimeoutError:
            replies.missed[name] = f"{link.client.credentials.server} did not answer within {_PATIENCE_SECONDS} s"
        except ApiError as error:
            if error.status in (0, 401):
                replies.missed[name] = error.for_user
            else:  # A webhook or a proxy may refuse the token request, and still allow listing.
                why_direct[name] = f"the operator could not be asked: {error}"

    await asyncio.gather(*(ask(name, link) for name, link in links.items()))
    return {name: why_direct[name] for name in links if name in why_direct}


async def _probe(link: OperatorLink) -> None:
    try:
        await link.client.request("GET", "/version")
    except ApiError as error:
        if error.status == 0:
            raise


async def _ask_operator(
    question: Question[_Answer], request: OperatorRequest[_Answer], link: OperatorLink
) -> Reply[_Answer]:
    wanted, notes = question.wanted, []
    token = await link.token(question.scope(link.namespace), question.roles)
    if token.namespace and not wanted.values("namespace"):
        if question.directly and not link.has_answered and await _sees_more_directly(question, link):
            raise OperatorUnavailableError(f"{link} would show you only namespace {token.namespace}")
        if question.lists_pods:
            wanted = wanted.narrowed(namespace=token.namespace)
            notes.append(f"Only namespace {token.namespace} is shown. -n names another one that you may edit.")
    terms = {"terms": msgspec.json.encode(wanted).decode()}
    parameters = {name: str(value) for name, value in request.parameters.items() if value not in (None, False)}
    unknown_nodes = wanted.values("node") if question.needs_nodes_to_exist and not token.namespace else []
    try:
        answer = request.decode(await link.get(f"/api/v1/{request.route}", parameters | terms, token, request.headers))
        if unknown_nodes:
            existing = msgspec.json.decode(await link.get("/api/v1/fleet/node-names", terms, token), type=list[str])
            unknown_nodes = [node for node in unknown_nodes if node not in existing]
    except msgspec.DecodeError as error:
        link.has_answered = False
        why = f"{link} does not answer as version {__version__} of this program expects ({error})"
        raise OperatorUnavailableError(why) from None
    return Reply(
        answer,
        str(link),
        notes,
        only_namespace=token.namespace if question.lists_pods else None,
        is_partial=bool(token.namespace),
        unknown_nodes=unknown_nodes,
    )


async def _sees_more_directly(question: Question[_Answer], link: OperatorLink) -> bool:
    if not (question.wider_with and await link.may_list_all(kinds.NODE)):
        return False
    return any([await link.may_list_all(kind) for kind in question.wider_with])
