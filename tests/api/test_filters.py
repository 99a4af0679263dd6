"""Asks each question about the present with random filters, through the command line and REST.

The expected figures are counted from the test's own description of the cluster, with no code of the product.
"""

import json
import random
from collections import Counter
from typing import NamedTuple

import pytest

from hack.builders import access, custom, gpu_node, pod
from hack.cluster import in_parallel
from hack.processes import wait_for

PRODUCTS = {"T4": "Tesla-T4", "L4": "NVIDIA-L4", "A10": "NVIDIA-A10"}
CHOICES = {
    "namespace": ["team-a", "team-b"],
    "job": ["train", "tune", "serve"],
    "person": ["user-a", "user-b"],
    "queue": ["fast", "slow"],
    "model": list(PRODUCTS),
    "pool": ["east", "west"],
}
ROUNDS = 15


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


@pytest.mark.parametrize("seed", [1, 2])
def test_every_face_equals_a_plain_count_under_random_filters(plane, cluster, serve, settled, cli, seed):
    dice = random.Random(seed)
    machines, tasks = random_cluster(dice)
    in_parallel(cluster.create, [*map(node_object, machines), *map(pod_object, tasks)])
    cluster.add(*(custom("GPUTracker", pool, nodeSelector={"matchLabels": {"side": pool}}) for pool in CHOICES["pool"]))
    api = serve()
    settled()
    all_cards, with_rows = sum(machine.cards for machine in machines), Counter()

    for _ in range(ROUNDS):
        wanted = random_filter(dice, machines, tasks)
        typed = {field: dice.choice([value, value.upper(), f" {value} "]) for field, value in wanted.items()}
        as_search = {"search": " ".join(f"{field}:{value.strip()}" for field, value in typed.items())}

        def command(*arguments, typed=typed, as_search=as_search):
            flags = [f"--{name}={value}" for name, value in dice.choice([typed, as_search]).items()]
            done = cli(*arguments, *flags, "-o", "json", KUBECONFIG=plane.kubeconfig)
            assert done.returncode == 0, done.err
            return json.loads(done.out)

        def route(path, typed=typed, as_search=as_search, **more):
            return api.get(f"/api/v1/{path}", params=dice.choice([typed, as_search]) | more).raise_for_status().json()

        nodes, fleet = expected_nodes(wanted, machines, tasks), route("fleet")
        assert {row["name"]: (row["gpus"], row["allocated"], row["free"]) for row in fleet["nodes"]} == nodes, wanted
        keys = ("totalGPUs", "allocatedGPUs", "schedulableGPUs")
        listed = {
            item["metadata"]["name"]: tuple(item["status"][key] for key in keys) for item in command("nodes")["items"]
        }
        assert listed == nodes, wanted
        sums = [sum(figures[position] for figures in nodes.values()) for position in range(3)]
        for totals in (fleet["totals"], command("status")):
            assert [totals[key] for key in keys] == sums, wanted

        by, key = dice.choice([("namespace", "namespace"), ("person", "user"), ("pod", "pod")])
        held, holdings, who = (
            expected_holdings(wanted, tasks, by),
            route("fleet/holdings", by=by),
            command("who", "--by", by),
        )
        assert {row[key]: row["held_gpus"] for row in holdings["holdings"]} == held, wanted
        assert holdings["total"]["held_gpus"] == sum(held.values()), wanted
        percents = {name: (cards, round(100 * cards / all_cards)) for name, cards in held.items()}
        assert {row[key]: (row["gpus"], row["fleetPercent"]) for row in who} == percents, wanted

        waits, pending = expected_waits(wanted, machines, tasks), route("fleet/pending")
        for rows in (pending["pending"], command("pending")):
            assert {row["name"]: row["gpus"] for row in rows} == waits, wanted
        assert sum(total["gpus"] for total in pending["by_namespace"].values()) == sum(waits.values()), wanted

        advice = [route("resources/recommendations")["recommendations"], command("advise")["recommendations"]]
        assert [entry["id"] for entry in advice[0]] == [entry["id"] for entry in advice[1]], wanted
        assert {entry["target"]["name"] for entry in advice[0]} <= nodes.keys(), wanted
        with_rows.update(
            name for name, rows in {"nodes": nodes, "held": held, "waits": waits}.items() if wanted and rows
        )

    assert min(with_rows[name] for name in ("nodes", "held", "waits")) >= ROUNDS // 3


def test_what_is_unknown_is_null_and_what_is_hidden_is_named(cluster, serve):
    cluster.add(gpu_node("a"), pod("mine", "team-a").on("a").gpus(1), pod("other", "team-b").on("a").gpus(2))
    api = serve()
    (row,) = api.get("/api/v1/fleet/holdings?namespace=team-a").json()["holdings"]
    unknown = ("used_gpus", "load", "cost_per_hour", "idle_cost_per_hour", "idle_seconds")
    assert (row["held_gpus"], row["fleet_percent"], [row[key] for key in unknown]) == (1, 25, [None] * 5)

    cluster.add(*access("researcher", [("", "pods", "list")], "team-a"))
    token = {"Authorization": f"Bearer {cluster.token_of('researcher')}"}
    answer = api.get("/api/v1/fleet/holdings?namespace=team-a&search=namespace:team-b", headers=token).json()
    assert (answer["holdings"], answer["total"]["fleet_percent"]) == ([], None)
    assert "total.fleet_percent" in answer["hidden"]
    assert api.get("/api/v1/fleet/holdings?search=namespace:team-b", headers=token).status_code == 403
    cluster.create(pod("big", "team-a").gpus(9))
    pending = wait_for(
        lambda: (reply := api.get("/api/v1/fleet/pending?namespace=team-a", headers=token).json())["jobs"] and reply
    )
    assert pending["jobs"][0]["message"] == "The pod would not fit on any node, even an empty one."
    assert "jobs.message" in pending["hidden"]


def test_a_filter_that_cannot_match_says_why(plane, cluster, serve, settled, cli):
    cluster.add(gpu_node("a", 8, "NVIDIA-H100-80GB-HBM3", 81559), pod("p").on("a").gpus(1))
    api = serve()
    settled()
    for query, note in (
        ("model=H1OO", "No model named h1oo is known. The known models are: H100 SXM5."),
        ("pool=trainig", "The known pools are: suse-gpu-tracker."),
        ("state=idel", "For this question, a state is"),
    ):
        for route in ("fleet", "fleet/holdings", "fleet/pending", "resources/recommendations"):
            assert note in " ".join(api.get(f"/api/v1/{route}?{query}").json()["notes"]), route
        for command in ("status", "nodes", "who", "pending", "advise"):
            assert note in cli(command, f"--{query}", "--no-headers", KUBECONFIG=plane.kubeconfig).err, command
    assert "have no reading here" in api.get("/api/v1/fleet/holdings?state=idle").json()["notes"][0]
    assert api.get("/api/v1/fleet?model=NVIDIA-H100-80GB-HBM3").json()["totals"]["totalGPUs"] == 8
    assert api.get("/api/v1/fleet/holdings?user=nobody&_=1").json()["holdings"] == []
    assert api.get("/api/v1/fleet", params={"search": "a " * 21}).status_code == 400
    assert api.get("/api/v1/fleet/holdings?by=label:a,label:b").status_code == 400
    refused = api.get("/api/v1/fleet?modle=L4")
    assert (refused.status_code, "Did you mean model?" in refused.text) == (400, True)
