"""A random fleet as plain tuples, and what each filter should keep of it. It uses no code of the product."""

from collections import Counter
from typing import NamedTuple

from hack.builders import custom, gpu_node, pod

PRODUCTS = {"T4": "Tesla-T4", "L4": "NVIDIA-L4", "A10": "NVIDIA-A10"}
CHOICES = {
    "namespace": ["team-a", "team-b"],
    "job": ["train", "tune", "serve"],
    "person": ["user-a", "user-b"],
    "queue": ["fast", "slow"],
    "model": list(PRODUCTS),
    "pool": ["east", "west"],
}


class Machine(NamedTuple):
    node: str
    model: str
    pool: str
    cards: int
    unhealthy: int
    cordoned: bool


class Task(NamedTuple):
    pod: str
    namespace: str
    job: str
    person: str
    queue: str
    gpus: int
    # None while it waits.
    machine: Machine | None
    # The model that a waiting pod selects, if any.
    needs_model: str | None


def random_cluster(dice):
    machines = [
        Machine(
            f"node-{number}",
            CHOICES["model"][number % 3],
            dice.choice(CHOICES["pool"]),
            dice.choice([4, 8]),
            int(dice.random() < 0.3),
            number in (4, 5),
        )
        for number in range(8)
    ]
    room, tasks = {machine: machine.cards - machine.unhealthy for machine in machines}, []
    for number in range(30):
        names = [dice.choice(CHOICES[field]) for field in ("namespace", "job", "person", "queue")]
        machine, gpus = dice.choice(machines), dice.choice([1, 1, 2])
        if number % 3 and room[machine] >= gpus:
            room[machine] -= gpus
            tasks.append(Task(f"pod-{number}", *names, gpus, machine, None))
        else:
            tasks.append(Task(f"pod-{number}", *names, dice.choice([9, 12]), None, dice.choice([None, *PRODUCTS])))
    return machines, tasks


def node_object(machine):
    body = gpu_node(machine.node, machine.cards, PRODUCTS[machine.model], None).labels({"side": machine.pool})
    return (body.cordoned() if machine.cordoned else body).failing(machine.unhealthy)


def pod_object(task):
    labels = {"gputracker.dev/user": task.person, "kueue.x-k8s.io/queue-name": task.queue}
    body = pod(task.pod, task.namespace).gpus(task.gpus).of("StatefulSet", task.job).labels(labels)
    if task.needs_model:
        body.spec(nodeSelector={"nvidia.com/gpu.product": PRODUCTS[task.needs_model]})
    return body.on(task.machine.node) if task.machine else body


def random_filter(dice, machines, tasks):
    choices = CHOICES | {"node": [machine.node for machine in machines], "pod": [task.pod for task in tasks]}
    return {
        field: dice.choice(choices[field]) for field in dice.sample(sorted(choices), dice.choice([0, 1, 1, 2, 2, 3]))
    }


def passes(wanted, task, machines):
    """Each filter on nodes must hold for one of the machines, and each filter on pods for the task."""
    return all(
        any(getattr(machine, field) == value for machine in machines)
        if field in Machine._fields
        else task is not None and getattr(task, field) == value
        for field, value in wanted.items()
    )


def expected_nodes(wanted, machines, tasks):
    """Returns the cards, the allocated cards and the free cards of each node."""
    figures = {}
    for machine in machines:
        holders = [task for task in tasks if task.machine == machine]
        if any(passes(wanted, task, [machine]) for task in (None, *holders)):
            allocated = sum(task.gpus for task in holders)
            free = 0 if machine.cordoned else machine.cards - machine.unhealthy - allocated
            figures[machine.node] = (machine.cards, allocated, free)
    return figures


def expected_holdings(wanted, tasks, field):
    cards = Counter()
    for task in tasks:
        if task.machine and passes(wanted, task, [task.machine]):
            cards[getattr(task, field)] += task.gpus
    return dict(cards)


def expected_waits(wanted, machines, tasks):
    return {
        task.pod: task.gpus
        for task in tasks
        if not task.machine
        and passes(wanted, task, [machine for machine in machines if task.needs_model in (None, machine.model)])
    }


def pool_objects():
    return [custom("GPUTracker", pool, nodeSelector={"matchLabels": {"side": pool}}) for pool in CHOICES["pool"]]


def as_typed(dice, wanted):
    """Returns the filter as single parameters or as one search, in any letter case and with stray spaces."""
    typed = {field: dice.choice([value, value.upper(), f" {value} "]) for field, value in wanted.items()}
    return dice.choice([typed, {"search": " ".join(f"{field}:{value.strip()}" for field, value in typed.items())}])
