"""The command that shows the GPUBudgets."""

from dataclasses import replace
from typing import Annotated

from gputracker.cli.flag_groups import printed, with_clusters
from gputracker.cli.options import Where, flag
from gputracker.ledger.errors import UserError
from gputracker.presentation.result import Result
from gputracker.presentation.view import View


@with_clusters
@printed
def budgets(
    view: View, where: Where, namespace: Annotated[str | None, flag("namespace", "Only this namespace.", "-n")] = None
) -> Result:
    """Show what each GPUBudget has used, and when it runs out."""
    from gputracker.answers.filters import Filter
    from gputracker.cli import questions
    from gputracker.cli.asking import ask_clusters
    from gputracker.presentation.budgets_result import budgets_result

    if reason := "--file is set" if where.dumps else where.reason_to_skip_operator(None):
        raise UserError(f"{reason}, so no operator is asked. {questions.BUDGETS_WITHOUT_OPERATOR}")
    wanted = Filter.of(namespace=namespace)
    if view.all_namespaces:
        where, wanted = replace(where, own_namespace=wanted.value("namespace")), Filter()
    return ask_clusters(questions.budgets(wanted), where).joined(lambda reply: budgets_result(reply, view))
