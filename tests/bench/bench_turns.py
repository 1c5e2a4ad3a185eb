"""Decides which processes share the card, and has them take turns on it."""

import math
import statistics
from dataclasses import dataclass, field

from bench_catalogue import BUDGET, CONFIGS, JOBS, NO_COPIES
from bench_device import Account, settle

IDLE_GIB = 2  # for a process that has started CUDA and waits
TURN_SECONDS, LEAST_ROUNDS = 0.15, 4
WARM_UP_ROUNDS, WARM_UP_TURN_SECONDS = 4, 0.4
MOST_STEPS = 2000  # in one turn
SPENDING_SECONDS = 5  # for a budget to use up what it has saved
EXIT_SECONDS, KILL_SECONDS = 0.05, 0.5  # for the driver to take a process's memory back


@dataclass
class Heat:
    """Configurations of one job that are on the card together."""

    job: str
    configs: list[str]
    workers: list = field(default_factory=list)

    def gib(self):
        # compute-sanitizer needs up to four times the memory, and keeps the others waiting.
        alone = any(CONFIGS[config].family == "sanitizer" for config in self.configs)
        return math.inf if alone else JOBS[self.job].gib * len(self.configs)


def plan_heats(job, configs, card_gib):
    """Few heats that each fit on the card. A family is split only if it does not fit by itself."""
    heats = []
    for name in dict.fromkeys(config.family for config in CONFIGS.values()):
        family = [config for config in configs if CONFIGS[config].family == name]
        whole = Heat(job, family).gib() <= card_gib
        for part in [family] if family and whole else [[config] for config in family]:
            apart = name == "thorough" and JOBS[job].slow_when_thorough and part[0] == family[0]
            if heats and not apart and Heat(job, heats[-1].configs + part).gib() <= card_gib:
                heats[-1].configs += part
            else:
                heats.append(Heat(job, part))
    return heats


def startable_together(heats, card_gib):
    """The leading heats that can all start CUDA now, and still leave each other room to run."""
    room = card_gib - heats[0].gib()
    for count, heat in enumerate(heats[1:], 1):
        room -= IDLE_GIB * len(heat.configs)
        if room < 0:
            return heats[:count]
        room = min(room, card_gib - heat.gib())
    return heats


def run_request(job, steps, seconds):
    """Steps that differ are counted out. Steps that are all alike may stop when the time is up."""
    return f"run {steps} {math.inf if job.pace else seconds}"


def summary(job, warm_up, rounds):
    def brief(values):
        return [float(f"{value:.4g}") for value in values]

    steps = [step for turn in rounds for step in turn]
    entry = {
        "median": statistics.median(steps),
        "mean": statistics.mean(steps),
        "least": min(steps),
        "steps": len(steps),
        "rounds": brief(map(getattr(statistics, job.statistic), rounds)),
    }
    if job.pace:
        entry |= {"warm_up": brief(s for turn in warm_up for s in turn), "each": brief(steps)}
    return entry


class Turns:
    """Measures one heat, whose workers are prepared. One that fails drops out alone."""

    def __init__(self, heat, device):
        self.name, self.job, self.device = heat.job, JOBS[heat.job], device
        self.accounts = {worker: Account(device) for worker in heat.workers}

    def ask(self, worker, request):
        if worker.result["problems"]:
            return None
        with self.accounts[worker].turn():
            reply = worker.ask(request)
            if reply is None:
                settle(self.device, KILL_SECONDS)
        return reply

    def rounds(self, workers, count, request):
        """Each worker's step times, round by round. A different one goes first in each round."""
        times = {worker: [] for worker in workers}
        for number in range(count):
            for place in range(len(workers)):
                worker = workers[(number + place) % len(workers)]
                if reply := self.ask(worker, request):
                    times[worker].append(reply["steps"])
        return times

    def time(self, case, seconds):
        job, workers = self.job, []
        for worker in self.accounts:
            reply = self.ask(worker, f"begin {case}")
            if reply and "skipped" in reply:
                worker.result["measurements"][case] = reply
            else:
                workers.append(worker)
        request = run_request(job, math.ceil(job.warm_up / WARM_UP_ROUNDS), WARM_UP_TURN_SECONDS)
        warm_up = self.rounds(workers, WARM_UP_ROUNDS, request)

        count = max(LEAST_ROUNDS, round(seconds / TURN_SECONDS))
        steps = max(1, round(seconds / count / job.pace)) if job.pace else MOST_STEPS
        request = run_request(job, steps, seconds / count)
        timed = self.rounds([w for w in workers if w.config != BUDGET], count, request)
        # A budget would save up its share during the others' turns, so all its own come last.
        for worker in workers:
            if worker.config == BUDGET:
                self.ask(worker, run_request(job, MOST_STEPS, SPENDING_SECONDS))
                timed |= self.rounds([worker], count, request)
        for worker, rounds in timed.items():
            if rounds:
                worker.result["measurements"][case] = summary(job, warm_up[worker], rounds)

    def fill(self):
        for worker in self.accounts:
            if reply := self.ask(worker, "fill"):
                share = reply["bytes"] / self.device.total
                worker.result["measurements"]["fill"] = reply | {"share": share}

    def measure(self, seconds):
        if self.name == "fill":
            self.fill()
            return
        cases = self.job.cases or [self.name]
        for case in cases:
            self.time(case, seconds / len(cases))

    def profile(self):
        """Comes last, since a process is slower once a profiler has attached."""
        for worker in self.accounts:
            if worker.config in ("fast", NO_COPIES):
                kernels = worker.result["kernels"] = {}
                for case in self.job.cases or [None]:
                    if case:
                        self.ask(worker, f"begin {case}")
                    kernels |= (self.ask(worker, "profile") or {}).get("kernels", {})

    def finish(self, worker):
        if not worker.result["problems"]:
            worker.result["host_bytes"] = worker.host_bytes("VmHWM")
        with self.accounts[worker].turn():
            worker.finish()
            settle(self.device, EXIT_SECONDS)
        worker.result["device_bytes"] = self.accounts[worker].peak()
