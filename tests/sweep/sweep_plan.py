"""Which samples run next. Every operator gets a few before any gets many."""

import random
from collections import deque
from dataclasses import dataclass, replace

FIRST_VISIT, LATER_VISIT, GROWTH = 4, 16, 4


@dataclass(frozen=True)
class Task:
    """Up to `count` samples of one operator and dtype, from number `start`."""

    operator: str
    dtype: str
    start: int
    count: int
    open_ended: bool = True


def split_label(label):
    """OPERATOR[:DTYPE[:SAMPLE]] as three strings, the missing ones empty."""
    return tuple([*label.split(":", 2), "", ""][:3])


def shuffled_tasks(catalog, seed):
    """Rounds that visit each operator once, with another of its dtypes each time."""
    chance = random.Random(seed)
    names = chance.sample(sorted(catalog), len(catalog))
    dtypes = {name: chance.sample(sorted(catalog[name]), len(catalog[name])) for name in names}
    for turn in range(max(map(len, dtypes.values()), default=0)):
        for name in names:
            if turn < len(dtypes[name]):
                yield Task(name, dtypes[name][turn], 0, LATER_VISIT if turn else FIRST_VISIT)


def chosen_tasks(catalog, labels):
    for operator, dtype, sample in map(split_label, labels):
        if not catalog.get(operator):
            raise ValueError(f"there is no operator {operator!r}")
        if dtype and dtype not in catalog[operator]:
            raise ValueError(f"{operator} has no dtype {dtype!r}: {', '.join(catalog[operator])}")
        for each in [dtype] if dtype else catalog[operator]:
            if sample:
                yield Task(operator, each, int(sample), 1, open_ended=False)
            else:
                yield Task(operator, each, 0, LATER_VISIT)


class Plan:
    """The queue that all shards take from. `catalog` gives each operator's dtypes."""

    def __init__(self, catalog, seed, only=()):
        self.waiting = deque(chosen_tasks(catalog, only) if only else shuffled_tasks(catalog, seed))
        self.operators = {task.operator for task in self.waiting}
        self.pairs = {(task.operator, task.dtype) for task in self.waiting}

    def take(self):
        return self.waiting.popleft() if self.waiting else None

    def resume_later(self, task, start):
        """For a task whose operator has more samples, from `start` on."""
        if task.open_ended or start < task.start + task.count:
            count = task.count * GROWTH if task.open_ended else task.count
            self.waiting.append(replace(task, start=start, count=count))
