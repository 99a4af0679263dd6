"""A node's state and versions, in the same words on the command line and on the page."""

from gputracker.ledger.account import NodeAccount
from gputracker.ledger.readings import NodeReading
from gputracker.ledger.records import Taint
from gputracker.ledger.settings import Settings
from gputracker.ledger.vendors.registry import is_card_resource

ZONE = "topology.kubernetes.io/zone"


def state_of(account: NodeAccount) -> str:
    """Returns the state in kubectl's words. The GPUNode's phase is unsuitable: it calls a cordoned node `Succeeded`."""
    if not account.node.ready:
        return "NotReady"
    has_no_working_card = len(account.unhealthy) == len(account.cards) and (account.cards or account.inventory.vanished)
    if account.misconfiguration or has_no_working_card:
        health = "Failed"
    elif account.failure:
        health = "NotCounted"
    else:
        health = "Degraded" if account.unhealthy else "Running"
    if account.node.schedulable:
        return health
    closed = "Deleting" if account.node.deleting else "OutOfService" if account.node.out_of_service else "Cordoned"
    return closed if health == "Running" else f"{health},{closed}"


def taints_to_tolerate(account: NodeAccount, settings: Settings) -> list[Taint]:
    """Returns the taints that keep an ordinary GPU pod off a node that is in service.

    A taint named after a GPU resource is not among them: GPU pods tolerate it by convention, and on most clouds the
    API server adds that toleration.
    """
    return [
        taint
        for taint in (account.node.taints if account.node.schedulable else ())
        if taint.effect == "NoExecute" or (taint.effect == "NoSchedule" and not is_card_resource(taint.key, settings))
    ]


def driver_of(account: NodeAccount, reading: NodeReading | None) -> str | None:
    versions = (card.driver_version for card in (reading.cards.values() if reading else ()))
    return next(filter(None, versions), account.inventory.driver_version)


def cuda_of(account: NodeAccount, reading: NodeReading | None) -> str | None:
    versions = (card.cuda_version for card in (reading.cards.values() if reading else ()))
    return next(filter(None, versions), account.inventory.cuda_version)
