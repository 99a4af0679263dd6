from prometheus_client.parser import text_string_to_metric_families

from gputracker.controller.runtime.gauges import gauge_family, gauge_text
from gputracker.controller.runtime.ledger_series import MOST_NAMESPACE_MODELS, ledger_parts, public_ledger_parts
from gputracker.controller.runtime.metrics import PUBLIC
from gputracker.ledger.usage import MOST_WORKLOADS
from gputracker.scraping.public import as_text
from hack.builders import gpu_node, pod
from tests.ledgers import ledger_of


def parsed(*parts):
    return list(text_string_to_metric_families(b"".join(parts).decode()))


def ledger_families(ledger):
    return parsed(*ledger_parts(ledger))


def test_our_text_reads_as_the_librarys_does():
    values = [(('a"b\\c\nd {0} \u00e9', "x"), 2**40), (("", "y"), 0.25), (("left", "out"), None)]
    family = "things", "Things.", ["node", "model"], values
    assert parsed(gauge_text(*family)) == parsed(as_text([gauge_family(*family)]))


def test_the_series_that_need_no_token_have_only_their_declared_labels():
    ledger = ledger_of(gpu_node("a").failing(1), pod("p").on("a").gpus(1))
    for family in parsed(*public_ledger_parts(ledger)):
        assert all(set(sample.labels) <= set(PUBLIC[family.name]) for sample in family.samples)
        assert family.name in PUBLIC


def test_series_are_bounded_and_their_sums_stay_whole():
    pods = [pod("p", f"space-{number}").on(f"n{number % 100}").gpus(1) for number in range(MOST_WORKLOADS + 200)]
    ledger = ledger_of(*(gpu_node(f"n{number}", 64) for number in range(100)), *pods)
    families = {one.name: one.samples for one in ledger_families(ledger)}
    for name, most in (("namespace_gpus", MOST_NAMESPACE_MODELS), ("workload_held_gpus", MOST_WORKLOADS)):
        samples = families[f"gputracker_{name}"]
        assert (len(samples), sum(one.value for one in samples)) == (most + 1, len(pods))
    assert sum(len(samples) for name, samples in families.items() if "_node_" in name) == 11 * 100


def test_only_the_cards_that_a_job_could_use_now_are_free():
    ledger = ledger_of(gpu_node("a", 4), gpu_node("b", 4).cordoned(), gpu_node("c", 4).not_ready())
    (family,) = (family for family in ledger_families(ledger) if family.name == "gputracker_node_gpus")
    cards = {(sample.labels["state"], sample.labels["node"]): sample.value for sample in family.samples}
    assert [cards["free", node] for node in "abc"] == [4, 0, 0]
    assert [cards["available", node] for node in "abc"] == [4, 4, 4]
