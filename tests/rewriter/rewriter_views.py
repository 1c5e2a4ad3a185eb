"""Runs the checks of a copy that holds its accesses to views."""

import random
from collections import Counter

from rewriter_code import require, row
from rewriter_warp import LANES, OUTSIDE_VIEW, VIEW_BYTES, VIEW_LAYOUT, WORD, Launch

NUMBER, TRIES = 5, 6
VIEW_AT = -80  # on the stack, where an access names its view


class View:
    """Rows within rows, somewhere in a buffer."""

    def __init__(self, buffer, choose):
        width, count = choose([32, 96]), choose([1, 3])
        inner = width + choose([32, 64]), width
        outer = inner[0] * count + choose([32, 1 << 16]), inner[0] * (count - 1) + width
        self.levels = choose([[], [inner], [outer, inner]])
        self.begin = buffer[0] + 4096 & ~31
        room = min(buffer[1] - self.begin - 4096, WORD)
        stride, last = self.levels[0] if self.levels else (32, 32)
        self.rows = range(self.begin, self.begin + room - last, stride)
        self.end = self.rows[-1] + last

    def holds(self, address):
        offset, holds = address - self.begin, self.begin <= address < self.end
        for stride, width in self.levels:
            offset %= stride
            holds &= offset < width
        return holds

    def words(self):
        levels = [(stride, width, WORD // stride) for stride, width in self.levels]
        return [self.begin, self.end, *[*sum(levels, ()), *[0] * 6][:6], NUMBER, 0]


def try_site(launch, group, view):
    """Returns how many lanes left the view, and whether the access named one to the judge."""
    kernel, warp, choose = launch.kernel, launch.warp, launch.choices.choice
    site = kernel.original[group.head]
    start = choose([view.rows[0], view.rows[-1], choose(view.rows)])
    addresses = [start + choose([0, 0, 0, -32, 32, 64, 96, 128, 192]) for _ in LANES]
    for at, name in enumerate(row(site.form.address[0], 2)):
        warp.values[name] = [each - site.form.address[1] >> 32 * at & WORD for each in addresses]
    active = launch.active(site.form)
    last_byte = launch.level(site, 0)[2] | NUMBER << 8

    def on_original(each):
        require(launch.active(each.form) == active, "an access outside a view is skipped", each)

    warp.stack.pop((0, VIEW_AT), None)
    found = {
        lane: each for _, lane, each in launch.run_and_read(group.head, group.head, on_original)
    }
    bad = {
        lane: (OUTSIDE_VIEW, addresses[lane], last_byte)
        for lane in active
        if not view.holds(addresses[lane])
    }
    if warp.stack.get((0, VIEW_AT)) == 0:
        bad = {}
    require(
        found.items() <= bad.items() and bool(found) == bool(bad),
        f"it records {found}, not {bad}",
        site,
    )
    return len(bad), warp.stack.get((0, VIEW_AT))


def check_views(kernel, groups, launches):
    """Each launch tries one access several times, which thus meets the row that it has cached."""
    choices, counts = random.Random(kernel.name), Counter()
    lone = [group for group in groups if len(group.sites) == 1 and kernel.facts.view_count]
    for group in choices.choices(lone, k=3 * launches) if lone else []:
        launch = Launch(kernel, choices)
        buffer = max(launch.buffers, key=lambda each: each[1] - each[0])
        if buffer[1] - buffer[0] < 1 << 20:
            continue
        view = View(buffer, choices.choice)
        for at in range(kernel.facts.view_count):
            launch.warp.bank.put(launch.views + VIEW_BYTES * at, VIEW_LAYOUT, *view.words())
        for _ in range(TRIES):
            launch.begin((1 << 40, 1 << 39), is_sure=True)
            bad, named = try_site(launch, group, view)
            counts["accesses outside views judged"] += bad
            if named == 0:
                break
    return counts
