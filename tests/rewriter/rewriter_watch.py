"""Runs what a copy does for --checks=init and streams."""

import random
from collections import Counter

from rewriter_code import require, row
from rewriter_warp import FOOTPRINTS, LANES, PATTERN, UNWRITTEN, WORD, Launch

LOADS, LEAVES_FOOTPRINTS, SHARED = 1, 2, 4
WATCH_BYTES, FOOTPRINT_BYTES, MAP = 48, 2064, 0x790000000100
TRIES = 6


def footprint_bit(offset, span):
    """As in kernels/footprint.h; None if the byte is not sampled."""
    shift = ((span - 1) // 8192).bit_length()
    part = offset // 64 >> shift
    return part * 64 + offset % 64 if offset // 64 == line_of(part, shift) else None


def line_of(part, shift):
    return part << shift | (part * 0x9E3779B1 & WORD) >> 7 & (1 << shift) - 1


def give_watch(launch, buffers, is_early):
    warp, edges = launch.warp, [0, *(edge for each in buffers for edge in each), (1 << 64) - 1]
    fits = WATCH_BYTES + 8 + 8 * len(edges) <= launch.kernel.facts.watch_bytes
    memory, at = (warp.bank, launch.watch + WATCH_BYTES) if fits else (warp.memory, MAP)
    memory.put(at, f"{len(edges) + 1}Q", len(edges) - 1, *edges)
    size = len(buffers) * FOOTPRINT_BYTES
    warp.memory.put(FOOTPRINTS, f"{2 * size}x")
    warp.memory[FOOTPRINTS + size] = int(is_early)
    start = FOOTPRINTS - ((at & WORD) + 8) * FOOTPRINT_BYTES // 16
    early = FOOTPRINTS + size if is_early or launch.choices.random() < 0.5 else 0
    warp.bank.put(launch.watch, "3Q4I8x", 0 if fits else MAP, start, early, size, 0, 0, 0)


def is_unwritten(memory, address, size, buffer):
    word = address & ~3
    if any(memory[at] != PATTERN for at in range(word, min(address + size, word + 16), 4)):
        return False
    is_edge = word < buffer[0] + 4 or word + 8 > buffer[1]
    return size > 4 or is_edge or PATTERN in (memory[word - 4], memory[word + 4])


def try_site(launch, site, counts):
    warp, form, choose = launch.warp, site.form, launch.choices.choice
    buffers = [each for each in launch.buffers if each[1] - each[0] >= 64]
    if not buffers or form.address[1] % form.size or "ZFILL" in form.modifiers:
        return
    buffer, flags, is_early = choose(buffers), choose([1, 2, 3, 3]), choose([False, False, True])
    give_watch(launch, buffers, is_early)
    launch.begin(buffer, watch=flags)
    span = buffer[1] - buffer[0]
    shift = ((span - 1) // 8192).bit_length()
    offsets = [line_of(choose(range(128)), shift) * 64 + choose([0, 4, 35, 64]) for _ in LANES]
    offsets = [min(choose([at, at, 0, span]), span - form.size) for at in offsets]
    addresses = [buffer[0] + at & -form.size for at in offsets]
    addresses = [at + form.size * (at < buffer[0]) for at in addresses]
    for at, name in enumerate(row(form.address[0], 2)):
        warp.values[name] = [each - form.address[1] >> 32 * at & WORD for each in addresses]
    for address in addresses:
        for at in range(max((address & ~3) - 4, buffer[0]), min(address + 36, buffer[1]), 4):
            warp.memory[at] = choose([PATTERN] * 3 + [7])
    size, active = launch.level(site, 0)[2] + 1, launch.active(form)
    reads, updates = not form.name.startswith("ST"), form.name.startswith(("ATOM", "RED"))
    bad = {
        lane: (UNWRITTEN, addresses[lane], size - 1)
        for lane in active
        if flags & LOADS and reads and is_unwritten(warp.memory, addresses[lane], size, buffer)
    }
    records = launch.run_and_read(site.index, site.index, lambda _: None)
    found = {lane: each for _, lane, each in records}
    require(found.items() <= bad.items() and bool(found) == bool(bad), f"{found}, {bad}", site)

    bits = [footprint_bit(addresses[lane] - buffer[0], span) for lane in active]
    wanted = 0
    for bit in (bit for bit in bits if bit is not None and flags & LEAVES_FOOTPRINTS):
        wanted |= (1 << size) - 1 << bit + 8192 * (not reads)
    for slot in range(2 * len(buffers)):
        data = warp.memory.take(FOOTPRINTS + slot * FOOTPRINT_BYTES, FOOTPRINT_BYTES)
        is_own = buffers[slot % len(buffers)] == buffer and (is_early or slot < len(buffers))
        require(int.from_bytes(data[16:], "little") == wanted * is_own, "a wrong footprint", site)
        has_atomics = bool(wanted and updates and is_own and slot < len(buffers))
        require(any(data[8:12]) == has_atomics, "it is wrong about atomics", site)
    counts.update({"unwritten loads judged": len(bad), "footprints left": bool(wanted)})


def try_fill(launch, counts):
    """The three lanes stand for a block of as many threads, along one axis."""
    warp, choose = launch.warp, launch.choices.choice
    start, axis = 1024 * (launch.kernel.module.architecture >= 90), choose("XYZ")
    end = start + choose([0, 4, 42, 400])
    warp.specials = {f"SR_TID.{each}": [n * (each == axis) for n in LANES] for each in "XYZ"}
    warp.bank.put(launch.watch + 28, "3I", *{"X": (3, 3), "Y": (1, 3), "Z": (1, 1)}[axis], 3)
    launch.begin(launch.buffers[0], shared_end=end, watch=SHARED)
    warp.barriers = 0
    warp.run(0, 0, lambda _: None)
    wanted = dict.fromkeys(range(start, end - 3, 4), PATTERN)
    require(warp.shared == wanted and warp.barriers == 1, "shared memory is not filled")
    counts["blocks filled"] += 1


def check_watching(kernel, groups, launches):
    choices, counts = random.Random(kernel.name), Counter()
    lone = [group for group in groups if len(group.sites) == 1 and kernel.facts.watch_bytes]
    for group in choices.choices(lone, k=launches) if lone else []:
        launch = Launch(kernel, choices)
        for _ in range(TRIES):
            try_site(launch, kernel.original[group.head], counts)
    if kernel.facts.fills_shared:
        try_fill(Launch(kernel, choices), counts)
    return counts
