"""Why some of a node's cards cannot be used or counted, in the words of its GPUNode's conditions."""

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.phrases import sentences
from gputracker.ledger.readings import NodeReading
from gputracker.resources.node_conditions import degraded, fault_sentence, overheated, ready


def problem_of(account: NodeAccount, reading: NodeReading | None) -> str | None:
    return sentences(*health_problems(account, reading), account.failure, account.misconfiguration) or None


def health_problems(account: NodeAccount, reading: NodeReading | None) -> list[str]:
    """Returns sentences about a node that is not Ready or out of service, and about unhealthy or overheated cards."""
    problems = []
    if not account.node.ready:
        problems.append(ready(account).message)
    elif not account.misconfiguration and (finding := degraded(account)).holds:
        # The condition only counts the cards that are not offered.
        lost = (fault for fault in account.fault_records.open_failures if fault.cause.code == "LostUnits")
        problems.append(sentences(finding.message, *dict.fromkeys(map(fault_sentence, lost))))
    if account.node.out_of_service:
        problems.append(f"The node is {account.node.out_of_service}.")
    return [*problems, *(finding.message for finding in overheated(reading) if finding.holds)]
