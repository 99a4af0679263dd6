"""/api/v1/fleet/fit: whether a job could start now."""

from typing import Annotated

from fastapi import APIRouter, Header, Query

from gputracker.answers.answer import NOT_IN_CLUSTER, NotInClusterError
from gputracker.answers.fit import FitAnswer, FitQuestion, WholeCards, answer_fit
from gputracker.answers.own_manifest import ForeignNamespaceError
from gputracker.api.caller import Who
from gputracker.api.errors import RestError, invalid
from gputracker.api.routes.parameters import Filters, OutputFormat, ShortText
from gputracker.api.typed_replies import Encoded, Output, typed_reply
from gputracker.cluster.dumps.manifests import Manifest, with_replicas
from gputracker.cluster.dumps.packed_manifests import unpack_manifest, unpack_pasted_manifest
from gputracker.ledger.errors import UserError
from gputracker.presentation.fit_result import fit_result
from gputracker.presentation.replies import Replies
from gputracker.presentation.view import AS_CSV
from gputracker.resources import kinds
from gputracker.resources.operator_access import MANIFEST_HEADER, PASTED_MANIFEST_HEADER

router = APIRouter(prefix="/api/v1/fleet", tags=["fleet"])


@router.get("/fit")
@typed_reply
async def fit(
    caller: Who,
    wanted: Filters,
    gpus: Annotated[int | None, Query(ge=1, le=10**6)] = None,
    replicas: Annotated[int | None, Query(ge=1, le=2**31 - 1)] = None,
    within: ShortText = None,
    manifest: Annotated[str | None, Header(alias=MANIFEST_HEADER, max_length=2**16, include_in_schema=False)] = None,
    pasted: Annotated[
        str | None, Header(alias=PASTED_MANIFEST_HEADER, max_length=2**16, include_in_schema=False)
    ] = None,
    output: OutputFormat = Output.JSON,
) -> Encoded[FitAnswer]:
    """Returns whether `replicas` pods with `gpus` whole cards each could start in `namespace`, as `gputracker fit`.

    With `within`, all of them must be in one place, such as one `rack`. Of the filters it takes `model` and `pool`.
    Nodes and other namespaces are named only if you may list them.
    """
    namespace = wanted.value("namespace") or "default"
    await caller.require("list", kinds.POD, namespace)
    if wanted.without("namespace", "model", "pool"):
        raise RestError(400, "Only the filters model and pool apply to this question")
    if [gpus, manifest, pasted].count(None) != 2:
        raise invalid("gpus", "is required")

    def read_job() -> Manifest | WholeCards:
        if gpus:
            return WholeCards(gpus, replicas or 1, namespace)
        jobs = unpack_pasted_manifest(pasted, namespace) if pasted else unpack_manifest(manifest or "")
        return with_replicas(jobs, replicas) if replicas else jobs

    viewer, snapshot = await caller.viewer(lambda: [namespace]), caller.snapshot()

    def answer() -> Encoded[FitAnswer]:
        verdict = answer_fit(FitQuestion(read_job(), wanted.without("namespace"), within), viewer, snapshot)
        return output.of(verdict, lambda verdict: fit_result(Replies.of_one(verdict), AS_CSV, strict=False))

    try:
        return await caller.compute(answer)
    except ForeignNamespaceError as error:
        raise RestError(403, str(error)) from None
    except UserError as error:
        raise RestError(400, str(error), NOT_IN_CLUSTER if isinstance(error, NotInClusterError) else "") from None
