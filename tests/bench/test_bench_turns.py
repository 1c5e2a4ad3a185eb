"""How the benchmark shares the card among its processes, with made-up workers."""

import pytest
from bench_catalogue import CONFIGS, JOBS
from bench_turns import Heat, Turns, plan_heats, startable_together

CARD_GIB = 79.6
FIVE = ["plain", "blocking", "fast", "fast-baseline", "sync"]


class Card:
    total = 1000

    def __init__(self):
        self.held, self.requests = {}, []

    def used(self):
        return 7 + sum(self.held.values())


class Worker:
    """Holds each of `sizes` after a request, and the last from then on."""

    def __init__(self, card, config, sizes=(1,), steps=(1.0,), fails_after=None):
        self.card, self.config, self.sizes, self.steps = card, config, list(sizes), list(steps)
        self.fails_after, self.requests = fails_after, []
        self.result = {"measurements": {}, "problems": []}
        card.held[config] = sizes[0]

    def ask(self, request):
        if len(self.requests) == self.fails_after:
            self.result["problems"].append("it gave no answer")
            self.finish()
            return None
        self.card.held[self.config] = self.sizes[min(len(self.requests), len(self.sizes) - 1)]
        self.requests.append(request)
        self.card.requests.append((self.config, request))
        return {"run": {"steps": self.steps}, "fill": {"bytes": 900}}.get(request.split()[0], {})

    def host_bytes(self, _):
        return 1

    def finish(self):
        self.card.held[self.config] = 0


def measure(job, card, workers, seconds=0.6):
    turns = Turns(Heat(job, [worker.config for worker in workers], workers), card)
    turns.measure(seconds)
    for worker in workers:
        turns.finish(worker)
    return [worker.result for worker in workers]


def planned(job, configs):
    return [heat.configs for heat in plan_heats(job, configs, CARD_GIB)]


def test_configurations_stay_with_what_they_are_compared_to():
    assert planned("mlp", FIVE) == [["plain", "fast", "fast-baseline", "blocking", "sync"]]
    for job in ("transformer", "varied"):
        assert planned(job, FIVE) == [["plain", "fast", "fast-baseline"], ["blocking", "sync"]]


def test_quick_configurations_do_not_wait_for_slow_steps_even_on_a_large_card():
    heats = plan_heats("resnet", ["plain", "fast", "thorough", "races"], 140)
    assert [heat.configs for heat in heats] == [["plain", "fast"], ["thorough", "races"]]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("card_gib", [16, CARD_GIB, 140])
def test_every_configuration_runs_once_in_a_heat_that_fits(job, card_gib):
    heats = plan_heats(job, list(CONFIGS), card_gib)
    assert sorted(config for heat in heats for config in heat.configs) == sorted(CONFIGS)
    assert all(len(heat.configs) == 1 or heat.gib() <= card_gib for heat in heats)


def test_waiting_processes_leave_room_for_those_that_run():
    heats = [heat for job in ("mlp", "varied", "graph") for heat in plan_heats(job, FIVE, CARD_GIB)]
    assert startable_together(heats, CARD_GIB) == heats[:2]
    assert startable_together(heats[2:], CARD_GIB) == heats[2:]


def test_nothing_shares_the_card_with_a_fill():
    heats = plan_heats("fill", ["plain", "fast"], CARD_GIB) + plan_heats("mlp", FIVE, CARD_GIB)
    assert [heat.configs for heat in startable_together(heats, CARD_GIB)] == [["plain"]]
    card = Card()
    assert measure("fill", card, [Worker(card, "plain")])[0]["measurements"]["fill"]["share"] == 0.9


def test_each_round_has_every_configuration_and_a_new_one_first():
    card = Card()
    measure("mlp", card, [Worker(card, config) for config in "abc"])
    assert "".join(config for config, _ in card.requests[-12:]) == "abc" + "bca" + "cab" + "abc"


def test_slow_and_quick_configurations_take_the_same_steps():
    card = Card()
    workers = [Worker(card, "plain"), Worker(card, "sync", steps=[1, 1, 10])]
    entry = measure("varied", card, workers)[1]["measurements"]["varied"]
    assert workers[0].requests == workers[1].requests
    assert all(request.endswith(" inf") for request in workers[0].requests[1:])
    assert (entry["median"], entry["mean"], entry["rounds"]) == (1, 4, [4] * 4)


def test_a_budget_spends_its_savings_and_then_never_waits():
    configs = ["plain", "fast", "fast-no-copies", "fast-budget"]
    assert planned("transformer", configs) == [configs]
    card = Card()
    results = measure("transformer", card, [Worker(card, config) for config in configs])
    assert [config for config, _ in card.requests[-6:]].count("fast-budget") == 5
    assert card.requests[-5] == ("fast-budget", "run 2000 5")
    assert [result["measurements"]["transformer"]["steps"] for result in results] == [4] * 4


def test_each_peak_is_its_own():
    card = Card()
    workers = [Worker(card, "plain", [5, 40, 100]), Worker(card, "fast", [9, 20, 300, 30])]
    assert [result["device_bytes"] for result in measure("mlp", card, workers)] == [100, 300]


@pytest.mark.parametrize("fails_after", [0, 2, 7])
def test_a_failure_costs_the_others_nothing(fails_after):
    card = Card()
    workers = [Worker(card, "fast", [500], fails_after=fails_after), Worker(card, "plain", [5, 50])]
    failed, other = measure("mlp", card, workers)
    assert failed["problems"] == ["it gave no answer"]
    assert (other["measurements"]["mlp"]["steps"], other["device_bytes"]) == (4, 50)
