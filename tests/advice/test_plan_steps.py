"""A plan's steps stay valid while it is carried out, wherever the scheduler puts the pods."""

import random
from collections import Counter

import pytest

from gputracker.advice.advise import advise, advise_on_emptying
from gputracker.ledger.recent_use import RecentUse
from hack.builders import gpu_node, pod
from tests.ledgers import ledger_of


def ledger(cards, pods, drained=()):
    """`pods` has each pod's node, or None, and its cards."""
    nodes = {name: gpu_node(name, count) for name, count in cards.items()}
    for name in drained:
        nodes[name].cordoned().annotated("gputracker.dev/drain", "{}")
    bodies = {at: pod(f"p{at}").gpus(size).of("Deployment", "web") for at, (_, size) in enumerate(pods)}
    return ledger_of(
        *nodes.values(), *(bodies[at].on(node) if node else bodies[at] for at, (node, _) in enumerate(pods))
    )


def plan(*state):
    return [one.target.name for one in advise(ledger(*state), RecentUse(), 0) if one.topic == "empty" and one.change]


def holds(node, *state):
    return bool(advise_on_emptying(ledger(*state), node, 0))


def test_a_step_holds_after_an_earlier_steps_pod_has_landed_on_its_node():
    cards = dict.fromkeys("abcd", 4)
    assert plan(cards, [("a", 1), ("b", 1), ("c", 1), ("d", 2)]) == ["a", "b"]
    after = cards, [("b", 1), ("b", 1), ("c", 1), ("d", 2)], "a"
    assert (plan(*after), holds("b", *after)) == (["c"], True)


@pytest.mark.parametrize("where", ["a", None], ids=["not evicted yet", "waiting"])
def test_room_that_a_drain_under_way_needs_is_not_given_away_again(where):
    state = dict.fromkeys("abc", 4), [(where, 2), ("b", 2), ("c", 2)], "a"
    assert (plan(*state), holds("b", *state), holds("c", *state)) == ([], False, False)


def test_every_step_of_random_plans_holds_in_any_order():
    chance, steps = random.Random(11), 0

    def with_room(size):
        held = sum((Counter({node: cards_held}) for node, cards_held in pods), Counter())
        return [name for name, count in cards.items() if name not in drained and held[name] + size <= count]

    for _ in range(150):
        cards, pods, drained = {name: chance.choice((2, 4, 8)) for name in "abcdefg"[: chance.randint(3, 7)]}, [], []
        for size in chance.choices((1, 1, 2, 4), k=chance.randint(2, 10)):
            if choices := with_room(size):
                pods.append((chance.choice(choices), size))
        planned = plan(cards, pods)
        for node in chance.sample(planned, len(planned)):
            assert holds(node, cards, pods, drained), (cards, pods, drained, node)
            drained.append(node)
            steps += 1
            for at in chance.sample(range(len(pods)), len(pods)):
                if pods[at][0] == node:
                    pods[at] = chance.choice(with_room(pods[at][1])), pods[at][1]
    assert steps > 200
