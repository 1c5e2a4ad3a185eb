"""Checks that added code waits for what it uses. A slow instruction has a scoreboard for that. For
the others only the stalls count, and the compiler's own code shows how few are enough."""

import functools
import heapq
import re

from rewriter_code import BIT, NO_SCOREBOARD, PLACES, REGISTERS, UNIFORMS, names, require

SLOW = re.compile(
    r"LD|ATOM|S2U?R|SHFL|MUFU|F2[FI]$|I2F$|FRND|FLO|POPC|BREV|T[ELX]|SULD|MATCH|REDUX"
)
IN_ORDER = re.compile(
    r"LD[GSL]?$|LDSM|LDGSTS|ST|ATOM|RED[G]?$|SHFL"
)  # read operands from one queue
TO_SCOREBOARD = 2  # cycles until a wait sees it

# What is in flight is one number, with a set of places for each scoreboard and for none, for
# writes and for reads, and for the kernel's instructions and for added ones.
ALL = (1 << len(PLACES)) - 1
BOARDS = range(NO_SCOREBOARD + 1)


def lane(board, is_read, is_added):
    return 1 << len(PLACES) * (4 * board + 2 * is_read + is_added)


def lanes(boards=BOARDS, is_read=(0, 1), is_added=(0, 1)):
    return sum(lane(b, read, added) for b in boards for read in is_read for added in is_added)


WRITES, READS, ADDED = lanes(is_read=[0]), lanes(is_read=[1]), ALL * lanes(is_added=[1])
AWAITED = [ALL * lanes([b for b in BOARDS if mask >> b & 1]) for mask in range(64)]


def successors(code, each):
    is_call = each.form.name == "CALL" and each.targets and each.form.guard == "PT"
    goes_on = each.goes_on and not is_call and each.index + 1 < len(code)
    return [*each.targets, *[each.index + 1] * goes_on]


def uses(each):
    """The disassembler puts down to a call what its function does."""
    return (
        (0, 0) if each.origin and each.form.name in ("CALL", "RET") else (each.reads, each.writes)
    )


def are_alternatives(first, second):
    guards = sorted([first.form.guard, second.form.guard])
    return guards[0] == "!" + guards[1] and not first.writes & BIT[guards[1]]


def check_scoreboards(kernel, slow):
    """`slow` has the operations that are known to need a scoreboard."""
    code = kernel.copy
    states, due = {0: 0}, [0]
    faults = {}
    counted = counted_results(kernel)
    while due:
        index = heapq.heappop(due)
        if due and due[0] == index:
            continue
        each, state = code[index], states[index]
        is_added = not each.origin
        reads, writes = uses(each)
        state &= ~AWAITED[each.waits]
        if each.form.name == "DEPBAR":
            state &= ~counted.get(each.origin.index, 0)
        conflict = state and state & ((reads | writes) * WRITES | writes * READS)
        if conflict and is_added and are_alternatives(code[index - 1], each):
            conflict &= ~(code[index - 1].writes * WRITES & ADDED)
        if conflict:
            # The compiler knows of more orders than are modelled here. What it uses is ready.
            if is_added or conflict & ADDED:
                faults[index] = conflict if is_added else conflict & ADDED
            state ^= conflict
        if each.bits >> 110 & 63 != 63 or each.bits & 511 in slow or each.form.name[:2] == "ST":
            state = issue(each, state, reads, writes)
        for at in successors(code, each):
            if at not in states or state & ~states[at]:
                states[at] = states.get(at, 0) | state
                heapq.heappush(due, at)
    for index, conflict in sorted(faults.items()):
        found = [
            f"{names(conflict // lane(board, is_read, is_added) & ALL)} {verb} (scoreboard {board})"
            for board in BOARDS
            for is_read, verb in enumerate(["written", "read"])
            for is_added in (0, 1)
            if conflict & ALL * lane(board, is_read, is_added)
        ]
        require(False, f"still to be {', '.join(found)}", code[index])
    for each in (code[index] for index in states):
        boards = (1 << each.sets | 1 << each.holds) & 63 if each.stall < TO_SCOREBOARD else 0
        for after in (code[at] for at in successors(code, each) if boards):
            is_old = each.origin and after.origin
            require(is_old or not after.waits & boards, "the wait comes too soon", each, after)


def issue(each, state, reads, writes):
    is_added = not each.origin
    holds = each.sets if each.holds == NO_SCOREBOARD else each.holds
    if holds != NO_SCOREBOARD and IN_ORDER.match(each.form.name):
        unguarded = state & ALL * lanes([NO_SCOREBOARD], [1])
        state ^= unguarded
        state |= unguarded >> 4 * len(PLACES) * (NO_SCOREBOARD - holds)
    state |= writes * lane(each.sets, False, is_added)
    return state | (reads & REGISTERS) * lane(holds, True, is_added)


def counted_results(kernel):
    """For each DEPBAR, what it waits for: on its scoreboard, all but the last few results."""
    found = {}
    for each in kernel.original:
        if each.form.name == "DEPBAR" and each.form.operands[0].startswith("SB"):
            board, left = int(each.form.operands[0][2]), int(each.form.operands[1], 16)
            late = 0
            for before in reversed(kernel.original[: each.index] if left else []):
                if before.sets == board:
                    late |= before.writes
                    left -= 1
                    if not left:
                        break
            found[each.index] = (ALL ^ late) * lanes([board], [0], [0])
    return found


def slow_operations(kernel):
    return {
        each.bits & 511
        for each in kernel.copy
        if SLOW.match(each.form.name) or (each.origin and each.origin.sets != NO_SCOREBOARD)
    }


UNITS = {
    "logic": "MOV SEL FSEL LOP3 PLOP3 IADD3 ISETP FSETP SHF LEA PRMT IMNMX FMNMX IABS SGXT BMSK "
    "VIMNMX VIADDMNMX P2R R2P F2FP I2FP FSET",
    "multiplier": "IMAD FFMA FMUL FADD IDP VIADD",
    "uniform": "UMOV USEL ULOP3 UIADD3 USHF ULEA UPRMT UIMAD",
    "branch": "BRA BRX EXIT RET CALL",
}
UNIT_OF = {name: unit for unit, members in UNITS.items() for name in members.split()}
SLOWEST, LONGEST_PRODUCT = 13, 36  # in cycles: from a comparison to a guard, and a matrix product
LONGEST = 16  # how far any other result is followed


@functools.lru_cache(1 << 17)
def unit(form):
    if form.is_access:
        return "global memory"
    if SLOW.match(form.name) or IN_ORDER.match(form.name):
        return "queue"
    return "wide multiplier" if "WIDE" in form.modifiers else UNIT_OF.get(form.name, form.name)


def dependencies(code, slow):
    """Yields a kind, the cycles, and both instructions, for each result that is used soon."""
    onward = [successors(code, each) for each in code]
    for first in code:
        writes = first.writes
        if not writes or first.bits & 511 in slow or first.form.name in ("CALL", "RET"):
            continue
        limit = LONGEST_PRODUCT if first.form.name.endswith("MMA") else LONGEST
        work = [(at, first.stall, writes) for at in onward[first.index]]
        while work:
            at, cycles, left = work.pop()
            second = code[at]
            if (used := second.reads & left) and second.form.name not in ("CALL", "RET"):
                role = (
                    "register"
                    if used & REGISTERS
                    else "uniform"
                    if used & UNIFORMS
                    else "predicate"
                )
                if used & BIT.get(second.form.guard.lstrip("!"), 0):
                    kind = unit(first.form), "guard", "any"
                else:
                    kind = unit(first.form), role, unit(second.form)
                yield kind, cycles, first, second
            left &= ~second.writes
            cycles += second.stall or 1
            if left and cycles < limit:
                work += [(at, cycles, left) for at in onward[at]]


class Distances:
    """The least number of cycles that each kind of dependency has, with an example."""

    def __init__(self):
        self.compiled, self.added = {}, {}

    def note(self, kernel, slow):
        for table, code in [(self.compiled, kernel.original), (self.added, kernel.copy)]:
            for kind, cycles, first, second in dependencies(code, slow):
                is_old = first.origin and second.origin  # moving them only adds stalls
                if not is_old and cycles < table.get(kind, [LONGEST_PRODUCT])[0]:
                    table[kind] = cycles, f"{first}\n  {second}\n  in {kernel.name}"

    def too_short(self):
        """A kind that the compiler has not shown must have as long as its slowest plain one."""
        found = []
        for kind, (cycles, example) in sorted(self.added.items()):
            least = self.compiled.get(kind, [LONGEST_PRODUCT if "MMA" in kind[0] else SLOWEST])[0]
            if cycles < least:
                found.append(f"{kind} has {cycles} cycles of {least}\n  {example}")
        return found
