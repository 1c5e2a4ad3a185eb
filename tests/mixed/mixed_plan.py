"""Turns a seed into a program, its options, and the verdict that it must get in each mode."""

import random
import signal
from dataclasses import dataclass

# From the weakest to the strongest.
MODES = {
    "fast": ("fast",),
    "sync": ("sync",),
    "thorough": ("thorough",),
    "all": ("thorough", "--checks=all"),
}


@dataclass(frozen=True)
class Bug:
    kind: str
    kernel: str | None
    error: bool = False  # the program may get one
    weakest: str = "fast"  # the first mode that finds it
    needs_guard: bool = False
    alone: bool = False  # another thread's wait or host function would excuse it


BUGS = {
    "write_beside": Bug("out-of-bounds", "poke_at"),
    "write_before": Bug("out-of-bounds", "poke_at"),
    "write_in_graph": Bug("out-of-bounds", "poke_at"),
    "write_far": Bug("out-of-bounds", "poke_at", error=True, needs_guard=True),
    "read_far": Bug("out-of-bounds", "peek_at", error=True, needs_guard=True),
    "read_beside": Bug("out-of-bounds", "peek_at", weakest="thorough"),
    "copy_beyond": Bug("out-of-bounds", None, error=True),
    "use_after_free": Bug("use-after-free", "poke_at", error=True, needs_guard=True),
    "double_free": Bug("double-free", None, error=True),
    "unwritten": Bug("uninitialized", "add_one", weakest="all", needs_guard=True, alone=True),
    "race": Bug("stream-race", "put", weakest="all", needs_guard=True, alone=True),
}
# The exit status of each, without gpuguard. A negative one is a signal.
ENDINGS = dict.fromkeys(("return", "exit", "_exit", "quick_exit", "reset", "exec", "worker"), 0) | {
    "fail": 3,
    "abort": -signal.SIGABRT,
    "terminate": -signal.SIGTERM,
    "kill": -signal.SIGKILL,
}


@dataclass(frozen=True)
class Plan:
    seed: int
    threads: int
    bug: str
    planted: bool  # or else the program is the bug's correct twin
    ending: str
    traits: tuple
    watch: str
    start: str
    options: tuple

    def arguments(self, mode):
        """Patched launches are checked alike at any age, and aging them is slow."""
        traits = [trait for trait in self.traits if trait != "aged" or mode in ("fast", "sync")]
        words = (self.seed, self.threads, self.bug, self.ending, *traits)
        return ["bug" if self.planted else "twin", ",".join(map(str, words))]

    def due(self, mode):
        """The bug that this mode must report, or None."""
        bug, order = BUGS[self.bug], list(MODES)
        return bug if self.planted and order.index(mode) >= order.index(bug.weakest) else None


def make_plan(seed):
    chance = random.Random(seed)

    def some(**odds):
        return [name for name, share in odds.items() if chance.random() < share]

    bug, ending = chance.choice(list(BUGS)), chance.choice(list(ENDINGS))
    threads = 1 if BUGS[bug].alone else chance.randint(1, 4)
    planted = chance.random() < 0.6
    traits = some(aged=0.25, suppressed=0.3, sudden=0.4)
    if threads > 1 and ending == "reset":  # no other thread may be at work then
        traits = [trait for trait in traits if trait != "sudden"]
        threads = 1 if BUGS[bug].error else threads
    options = {
        "--pools=keep": 0.7,
        "--explain=no": 0.9,
        "--gpu-dump=off": 0.5,
        "--quarantine=0": 0.3,
        "--unmap=prompt": 0.1,
        "--max-overhead=8M": 0 if BUGS[bug].needs_guard else 0.2,
    }
    watch = "cupti" if chance.random() < 0.25 else "shim"
    start = "preload" if chance.random() < 0.25 else "run"
    return Plan(
        seed, threads, bug, planted, ending, tuple(traits), watch, start, tuple(some(**options))
    )
