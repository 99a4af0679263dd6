"""/api/v1/budgets: the GPUBudgets that the caller may list."""

from fastapi import APIRouter

from gputracker.answers.budgets.answer import BudgetsAnswer, matching_budgets
from gputracker.api.caller import Who
from gputracker.api.errors import RestError
from gputracker.api.routes.parameters import Filters, OutputFormat
from gputracker.api.typed_replies import Encoded, Output, typed_reply
from gputracker.presentation.budgets_result import budgets_result
from gputracker.presentation.replies import Reply
from gputracker.presentation.view import AS_CSV
from gputracker.resources import kinds

router = APIRouter(prefix="/api/v1", tags=["budgets"])


@router.get("/budgets")
@typed_reply
async def get_budgets(caller: Who, wanted: Filters, output: OutputFormat = Output.JSON) -> Encoded[BudgetsAnswer]:
    """What each GPUBudget has used, as `gputracker budgets`. Of the filters, only `namespace` and `search` apply."""
    if wanted.without("namespace", "team", "word") or len(set(wanted.values("namespace"))) > 1:
        raise RestError(400, "Budgets can be filtered only by one namespace, and by search words")
    namespace = wanted.value("namespace")
    await caller.require("list", kinds.BUDGET, namespace or "")
    caller.require_current_state()
    if (answer := caller.service.budgets(namespace)) is None:
        cure = f"install the CRD {kinds.BUDGET.full_name}, and let the operator's role watch it and the budgets"
        raise RestError(400, f"The operator cannot read GPUBudgets: {cure}")
    return output.of(matching_budgets(answer, wanted), lambda budgets: budgets_result(Reply(budgets), AS_CSV))
