import itertools

import pytest

from gputracker.cache.store import ObjectStore
from gputracker.resources import kinds

KEY = ("", "a")


def version(uid, number):
    return {"metadata": {"name": "a", "uid": uid, "resourceVersion": str(number)}, "spec": {"at": number}}


@pytest.fixture
def changes():
    return []


@pytest.fixture
def store(changes):
    return ObjectStore(kinds.GPU_NODE, lambda key, body, ours: changes.append((body and body["spec"]["at"], ours)))


@pytest.mark.parametrize("order", sorted(set(itertools.permutations("ooonn"))), ids="".join)
def test_the_events_of_two_objects_with_one_name_may_come_in_any_order(store, order):
    events = {
        "o": [
            lambda: store.update(version("old", 1)),
            lambda: store.update(version("old", 2)),
            lambda: store.delete(KEY, "old"),
        ],
        "n": [lambda: store.update(version("new", 9)), lambda: store.update(version("new", 10))],
    }
    for which in order:
        events[which].pop(0)()
    assert store.get(KEY) == version("new", 10)


def test_an_event_that_overtakes_the_reply_to_our_write_is_known_as_ours(store, changes):
    with store.requesting(KEY) as replies:
        store.update(version("one", 1))
        store.update(version("one", 2))
        replies.store(version("one", 1), True)
    assert changes == [(1, True), (2, False)]


def test_events_are_not_lost_when_a_write_fails(store, changes):
    def write():
        with store.requesting(KEY):
            store.update(version("one", 1))
            raise TimeoutError

    with pytest.raises(TimeoutError):
        write()
    assert changes == [(1, False)]


def test_a_late_event_does_not_bring_back_what_we_deleted_but_a_new_listing_does(store):
    store.update(version("one", 1))
    with store.requesting(KEY) as replies:
        replies.remove("one")
    store.update(version("one", 2))
    assert KEY not in store
    store.begin_listing()
    store.update(version("one", 2))
    assert KEY in store


def test_what_a_listing_lacks_is_forgotten_unless_it_has_changed_since(store):
    store.update(version("one", 1))
    before = store.versions()[KEY]
    store.update(version("two", 2))
    store.forget(KEY, before)
    assert KEY in store
    store.forget(KEY, store.versions()[KEY])
    assert KEY not in store
