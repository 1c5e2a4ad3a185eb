"""Follows every path through a copy's added code, and checks that the kernel could not tell."""

from dataclasses import dataclass, field

from rewriter_code import (
    BIT,
    FRAME_BYTES,
    GUARD,
    NO_SCOREBOARD,
    PREDICATES,
    REGISTER_COUNT,
    REGISTERS,
    REUSE,
    SETS,
    SOURCE,
    STACK_BYTES,
    UNIFORMS,
    names,
    require,
    row,
)

# These would do something else at another offset.
FIXED = {"BRA", "BRX", "CALL", "RET", "BSSY", "LEPC", "ULEPC", "EXIT", "WARPSYNC"}
PARAMETER, LARGE_PARAMETER = 0x17, 0x45
# Those two, the parameters' bank and size, the most registers, and a list of symbols.
CHANGING_ATTRIBUTES = {PARAMETER, LARGE_PARAMETER, 0x0A, 0x19, 0x1B, 0x0F}
BARRIERS = 0x4C
GROUP_REACH = 256  # in instructions, and more than any group has
RESERVED = 2  # registers that a kernel's count includes, and that it cannot use


@dataclass
class Group:
    """What lies behind one branch into the added code."""

    head: int
    sites: set = field(default_factory=set)  # the accesses that can be skipped there
    borrows: bool = False  # the quick check puts a predicate aside
    spills: bool = False  # and a register to hold it


def check_in_place(kernel):
    """Returns the indices of the instructions that became branches."""
    heads = []
    for was, now in zip(kernel.original, kernel.copy, strict=False):
        if not now.origin:
            require(now.form.text == "BRA there", "it was replaced", was, now)
            require(now.targets[0] >= len(kernel.original), "it leads to old code", now)
            require(was.form.name not in FIXED, "it cannot be moved", was)
            before = kernel.copy[now.index - 1]
            require(not before.bits & REUSE, "operands are kept over a branch", before, now)
            heads.append(now.index)
        elif now.bits != was.bits:
            relocated = "32@" in was.form.text
            difference = changes(was, now) & ~(0xFFFFFFFF << 32 if relocated else 0)
            require(not difference and not now.bits & REUSE & ~was.bits, "it changed", was, now)
    return heads


def changes(was, now):
    return (now.bits ^ was.bits) & ~REUSE & ~(SETS if was.sets == NO_SCOREBOARD else 0)


def slots(form):
    base, offset = form.address
    require(base == "R1" and offset % form.size == 0, f"a spill goes astray: {form.text}")
    return list(range(offset, offset + form.size, 4))


def is_clearing(form):
    """As the result of a load is, in the threads that skip it."""
    return form.name == "SEL" and form.operands[1:3] == [form.operands[0], "RZ"]


def mentions(value, place):
    return value == place or (isinstance(value, tuple) and any(mentions(v, place) for v in value))


class Walker:
    """A state says, for each register and each offset from the stack pointer that has changed,
    what it holds: another's name for what the kernel has there, a number, a tuple for some
    predicates or for a result that is cleared, or None for anything else."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.places = kernel.places()
        self.functions = {}
        self.added = {}
        self.offsets = set()

    def walk(self, start, due, group):
        """Yields each instruction at which the added code is left or another group's begins, the
        state there, the original instruction that is due, and the one that it goes on with."""
        seen, work = set(), [(start, due, {}, True)]
        while work:
            index, due, state, is_quick = work.pop()
            while True:
                require(index in self.places, f"the added code is left for {16 * index:#x}")
                each = self.kernel.copy[index]
                if index != start and index in self.kernel.heads:
                    yield each, state, due, self.kernel.heads[index]
                    break
                name = each.form.name
                index += 1
                if group and self.is_displaced(each, due):
                    self.run_original(each, state, group)
                    due += 1
                    continue
                require(not each.origin, "an original instruction runs out of turn", each)
                require(not each.bits & REUSE, "it keeps operands", each)
                require(not group or self.places[each.index] == due, "it has the wrong place", each)
                self.added[each.index] = each
                each.reads, each.writes = each.form.uses
                if name == "CALL":
                    state = self.call(each, state)
                elif name == "RET" or (name == "BRA" and each.targets[0] not in self.places):
                    yield each, state, due, each.targets[0]
                elif name == "BRA":
                    key = each.targets[0], due, frozenset(state.items())
                    if key not in seen:
                        seen.add(key)
                        work.append((each.targets[0], due, dict(state), False))
                else:
                    self.run_added(each, state)
                    if group and is_quick:
                        group.borrows |= name == "P2R"
                        group.spills |= name == "STL"
                if not each.goes_on:
                    break

    def is_displaced(self, each, due):
        was = self.kernel.original[due]
        condition = SOURCE if was.form.name == "LDGSTS" else GUARD if was.form.is_access else 0
        if changes(was, each) & ~condition or was.form.name in FIXED:
            return False
        require(each.origin in (None, was), "an original instruction runs out of turn", each)
        if each.bits & REUSE:
            after = self.kernel.original[due + 1], self.kernel.copy[each.index + 1]
            is_as_before = not each.bits & REUSE & ~was.bits and not changes(*after)
            require(is_as_before, "it keeps operands", each)
        require(self.places[each.index] == due, "it has the wrong place", each)
        conditions = [BIT.get(name.lstrip("!"), 0) for name in (each.form.guard, each.form.source)]
        each.origin, each.writes = was, was.writes
        each.reads = was.reads | conditions[0] | conditions[1]
        return True

    def run_original(self, each, state, group):
        was = each.origin
        if changes(was, each):
            group.sites.add(was.index)
            for place in names(was.writes):
                if state.get(place) == ("cleared unless", each.form.guard):
                    del state[place]
        for place in names(was.reads):
            require(state.get(place, place) == place, f"{place} is not the kernel's", each)
        for place in names(was.writes):
            if was.form.guard == "PT":
                state.pop(place, None)
            for other, value in state.items():
                if other != place and mentions(value, place):
                    state[other] = None

    def run_added(self, each, state):
        form, operands = each.form, each.form.operands
        results = dict.fromkeys(names(each.writes))
        if form.name in ("STL", "LDL"):
            require(state.get("R1", "R1") == "R1", "the stack pointer has changed", each)
            self.offsets.update(slots(form))
            pair = slots(form), row(operands[form.name == "STL"], form.size // 4)
            for to, source in zip(*(pair if form.name == "STL" else pair[::-1]), strict=True):
                results[to] = state.get(source, source if form.name == "STL" else None)
        elif form.name == "MOV" and operands[1] in BIT:
            results[operands[0]] = state.get(operands[1], operands[1])
        elif form.name == "MOV" and operands[1].startswith(("RZ", "0x")):
            results[operands[0]] = int(operands[1].replace("RZ", "0"), 16)
        elif form.name == "P2R":
            results[operands[0]] = tuple(
                state.get(name, name) if name in form.masked else None for name in row("P0", 7)
            )
        elif form.name == "R2P":
            saved = state.get(operands[1])
            if isinstance(saved, tuple) and len(saved) == 7:
                results = {name: saved[int(name[1])] for name in form.masked}
        elif is_clearing(form) and state.get(operands[0], operands[0]) == operands[0]:
            state[operands[0]] = "cleared unless", operands[3]
            return
        for place, value in results.items():
            state[place] = value if form.guard == "PT" else None

    def call(self, each, state):
        """A function is followed once, and what it does is put in terms of each caller's state."""
        start = each.targets[0]
        if start not in self.functions:
            self.functions[start] = list(self.walk(start, None, None))
        outcomes = []
        for last, inner, _, _ in self.functions[start]:
            require(last.form.name == "RET", "a function does not return", last)
            outcome = dict(state)
            for place, value in inner.items():
                outcome[place] = state.get(value, value) if not isinstance(value, int) else value
                if isinstance(place, int) or isinstance(value, tuple):
                    outcome[place] = None
            address = [outcome.get(name) for name in row(last.form.operands[0].split()[0], 2)]
            require(address == [16 * (each.index + 1), 0], "it returns elsewhere", each, last)
            outcomes.append(outcome)
        return {
            place: outcomes[0].get(place, place)
            if len({outcome.get(place, place) for outcome in outcomes}) == 1
            else None
            for place in set().union(*outcomes)
        }


def check_paths(kernel):
    """Returns the groups. It also fills in what the added instructions use or stand for."""
    walker, groups = Walker(kernel), []
    for head in check_in_place(kernel):
        groups.append(Group(head))
        exits = list(walker.walk(kernel.copy[head].targets[0], head, groups[-1]))
        require(exits, "the added code is never left", kernel.copy[head])
        for last, state, due, onward in exits:
            require(onward == due and due > head, f"{16 * due:#x} is due", last)
            for place, value in state.items():
                is_live = BIT.get(place, 0) & (kernel.original[due].live | BIT["R1"])
                require(value == place or not is_live, f"{place} is live", kernel.copy[head], last)
    calls = [each.index + 1 for each in walker.added.values() if each.form.name == "CALL"]
    for last in {
        last.index: last for all in walker.functions.values() for last, _, _, _ in all
    }.values():
        require(last.targets == [0], "it returns from another start than the kernel's", last)
        last.targets = calls
    check_resources(kernel, walker)
    check_coverage(kernel, groups)
    return groups


def check_resources(kernel, walker):
    count = kernel.cubin.number(kernel.name, REGISTER_COUNT)
    in_section = kernel.cubin.sections[f".text.{kernel.name}".encode()][3] >> 24
    require(in_section in (0, count), "it has two counts of registers")
    require(count >= kernel.module.number(kernel.name, REGISTER_COUNT), "it has lost registers")
    # Checks keep values in uniform registers, and a product of a warp group has no scoreboard.
    forbidden = 0
    for each in kernel.original:
        if each.form.name == "USETMAXREG":
            count = min(count, int(each.form.operands[-1], 16))
        is_product = each.form.name.endswith("GMMA")
        if each.form.name not in ("CALL", "RET"):
            forbidden |= (each.reads | each.writes) & (UNIFORMS | REGISTERS * is_product)
    for each in walker.added.values():
        taken = each.writes & forbidden * (not is_clearing(each.form))
        require(not taken, "the register is the kernel's", each)
        used = (each.reads | each.writes) & REGISTERS
        if used.bit_length() > count - RESERVED:  # with setmaxnreg, some warps have more
            for near in kernel.original[walker.places[each.index] :][:GROUP_REACH]:
                if near.form.is_access or near.form.is_shared:
                    used &= ~(near.reads | near.writes)
        require(used.bit_length() <= count - RESERVED, f"there are {count} registers", each)
    for size in (FRAME_BYTES, STACK_BYTES):
        was, now = (cubin.number(kernel.name, size) for cubin in (kernel.module, kernel.cubin))
        is_unknown = was >= 1 << 31
        outside = [at for at in walker.offsets if at >= 0 or (at < was - now and not is_unknown)]
        require(not outside, f"the stack has no room at {outside}")


def check_coverage(kernel, groups):
    """An access is checked at its group's head, so nothing may change it or enter in between."""
    original = kernel.original
    targets = {at for each in original for at in each.targets}
    for group in groups:
        for site in (original[at] for at in group.sites):
            needed = site.reads & PREDICATES | sum(map(BIT.get, row(site.form.address[0], 2)))
            for each in original[group.head : site.index]:
                require(not each.writes & needed, "it changes after its check", each, site)
                require(each.index + 1 not in targets, "its check can be gone round", site)
    checked = set().union(*(group.sites for group in groups))
    checked |= {group.head for group in groups if original[group.head].form.is_bulk}
    for each in original:
        form = each.form
        if (form.is_access or form.is_bulk or form.name == "LDGMC") and "!PT" not in (
            form.guard,
            form.source,
        ):
            require(each.index in checked or kernel.facts.gap, "it is not checked", each)
    require(len(checked) == kernel.facts.accesses, "it miscounts its accesses")


def check_surroundings(kernel):
    """Apart from one more parameter, the driver is to be told the same about both."""
    section, told = f".nv.info.{kernel.name}", []
    for cubin in (kernel.module, kernel.cubin):
        attributes = list(cubin.all_attributes(section))
        parameters = {
            words[1]: words[2] >> (18 if number == PARAMETER else 0)
            for _, number, _, words in attributes
            if number in (PARAMETER, LARGE_PARAMETER)
        }
        shared = cubin.sections.get(f".nv.shared.{kernel.name}".encode(), [0, 0])[1]
        banks = [
            name
            for name in (f".nv.constant2.{kernel.name}", ".nv.constant3")
            if name.encode() in cubin.sections
        ]
        changing = CHANGING_ATTRIBUTES | ({BARRIERS} if kernel.facts.fills_shared else set())
        others = [each[1:] for each in attributes if each[1] not in changing]
        told.append([parameters, shared, others, [cubin.section(name) for name in banks]])
    added = kernel.facts.parameter_offset << 16 | len(told[0][0])
    require(told[1][0].pop(added, None), "it lacks the added parameter")
    require(told[0] == told[1], "its parameters, shared memory, attributes or constants differ")


def check_tables(kernel):
    """Holds what the rewriter takes each instruction to read and write against the disassembler."""
    for each, step in zip(kernel.original, kernel.facts.steps, strict=True):
        reads, writes, kills = (some * BIT["P0"] for some in step[:3])
        is_uniform, *numbers = step[3:]
        results = sum(1 << number for number in set(numbers)) * BIT["UR0" if is_uniform else "R0"]
        if each.form.name in ("CALL", "RET"):
            continue  # the disassembler lists what the other function uses
        require(not each.reads & PREDICATES & ~reads, "it reads other predicates", each)
        require(not each.writes & PREDICATES & ~writes, "it writes other predicates", each)
        require(not kills & ~each.writes, "it does not write those predicates", each)
        require(not each.writes & UNIFORMS & ~results, "it writes other uniform registers", each)
        if each.form.name in ("LDC", "ULDC"):  # one of two registers is taken for a pointer
            require(len(numbers) == max(each.form.size // 4, 1), "it loads another size", each)
        if not each.form.name.startswith(("T", "SU")):  # textures have two results
            require(not each.writes & REGISTERS & ~results, "it writes other registers", each)
