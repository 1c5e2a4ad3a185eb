"""Runs a copy's added code, as the disassembler reads it, on a small warp with chosen addresses
and maps. What it skips and records is held against src/library/rewrite/protocol.h."""

import bisect
import operator
import random
import re
import struct

from rewriter_code import (
    PARAMETER_BANK,
    REGISTERS,
    UNUSED_BYTES,
    names,
    require,
    row,
)

LANES = range(3)
LANE_NUMBERS = 7, 8, 16  # as far as loads of matrices go
WORD, LONG, GIB4 = (1 << 32) - 1, (1 << 64) - 1, 1 << 32
STEP_LIMIT = 100_000
FOOTPRINTS = 0x7A0000001000
MAP = 0x7C00FFFFFFE0  # where a map in device memory lies
OUTSIDE_VIEW, PARTLY_OUTSIDE, OUTSIDE, MISALIGNED, UNWRITTEN = 1, 2, 3, 40, 41
PATTERN = 0xFFF5FFD3
VIEW_LAYOUT, VIEW_BYTES = "QQ8I", 48
UNIT_BYTES, UNITS = 514 << 20, 1 << 16  # of the arena
UNSKIPPED_AT, RECORDS_AT = 16 * UNITS, 16 * UNITS + 16
RECORD, RECORDS, SEEN = struct.Struct("<QIIIIBBHIIHHII"), 1 << 14, 1 << 16
SITE_INDEX_AT, HEADER_BYTES = 11, 32
SPECIALS = {"CTAID": (0x12345678, 0xFFFE, 0xABCD), "TID": (1021, 1000, 63)}
COMPARISONS = {
    name.upper(): getattr(operator, name) for name in ["lt", "eq", "le", "gt", "ne", "ge"]
}
JOINTS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def signed(word):
    return word - GIB4 * (word >> 31)


class Memory(dict):
    """Words by their addresses."""

    def put(self, address, layout, *values):
        data = struct.pack("<" + layout, *values)
        for at, (word,) in enumerate(struct.iter_unpack("<I", data)):
            self[address + 4 * at] = word

    def take(self, address, size):
        words = [self.get(address + at, 0) for at in range(0, size, 4)]
        return struct.pack(f"<{size // 4}I", *words)


class Warp:
    """Each `do_` method runs one instruction in one lane, and returns its results by name."""

    def __init__(self, kernel, choices):
        self.kernel, self.choices = kernel, choices
        self.values = {}  # for each lane; whatever is not here is rubbish
        self.stack, self.bank, self.memory = {}, Memory(), Memory()
        self.shared, self.barriers, self.specials = Memory(), 0, {}

    def lanes(self, name):
        if name not in self.values:
            some = [self.choices.getrandbits(1 if "P" in name else 32) for _ in LANES]
            self.values[name] = [some[0] for _ in LANES] if name[0] == "U" else some
        return self.values[name]

    def get(self, operand, lane):
        if operand in self.values:
            return self.values[operand][lane]
        if operand in ("RZ", "URZ", "PT", "UPT"):
            return int(operand[-1] == "T")
        if operand.startswith(("0x", "-0x")):
            return int(operand, 16) & WORD
        if operand[0] in "!~-":
            value = self.get(operand[1:], lane)
            return value ^ 1 if operand[0] == "!" else (value ^ WORD) + (operand[0] == "-")
        if operand[0] == "c":
            return self.constant(operand, lane, 4)[0]
        return self.lanes(operand)[lane]

    def pair(self, name, lane):
        return sum(self.get(each, lane) << 32 * at for at, each in enumerate(row(name, 2)))

    def constant(self, operand, lane, size):
        terms = re.fullmatch(r"c\[0x0\] ?\[(.*)\]", operand)[1].split("+")
        return self.load(self.bank, sum(self.get(term, lane) for term in terms) & WORD, size)

    def load(self, memory, address, size):
        places = range(address, address + size, 4)
        is_fine = address % size == 0 and all(at in memory for at in places)
        require(is_fine, f"the added code reads at {address:#x}")
        return [memory[at] for at in places]

    def do_MOV(self, form, lane):
        return {form.operands[0]: self.get(form.operands[1], lane)}

    def do_SEL(self, form, lane):
        to, first, second, condition = form.operands
        return {to: self.get(first if self.get(condition, lane) else second, lane)}

    def do_IADD3(self, form, lane):
        results = 1 + sum("P" in each for each in form.operands[1:3])
        total = sum(self.get(each, lane) for each in form.operands[results:])
        return dict(zip(form.operands[:results], [total & WORD, total >> 32 & 1, 0], strict=False))

    def do_IMAD(self, form, lane):
        to, first, second, third = form.operands
        first, second = self.get(first, lane), self.get(second, lane)
        if "WIDE" not in form.modifiers:
            assert set(form.modifiers) <= {"MOV", "U32", "SHL", "IADD"}, form.text
            return {to: first * second + self.get(third, lane) & WORD}
        product = first * second if "U32" in form.modifiers else signed(first) * signed(second)
        total = product + self.pair(third, lane)
        return dict(zip(row(to, 2), [total & WORD, total >> 32 & WORD], strict=True))

    def do_SHF(self, form, lane):
        to, low, count, high = form.operands
        count = min(self.get(count, lane), 32)
        if form.modifiers == ["L", "U32"]:
            return {to: self.get(low, lane) << count & WORD}
        assert form.modifiers == ["R", "U32", "HI"], form.text
        return {to: self.get(high, lane) >> count}

    def do_LOP3(self, form, lane):
        *inputs, table, other = (self.get(each, lane) for each in form.operands[-5:])
        result = 0
        for case in (case for case in range(8) if table >> case & 1):
            a, b, c = (each if case & 4 >> at else ~each for at, each in enumerate(inputs))
            result |= a & b & c & WORD
        return dict(zip(form.operands[-6::-1], [result, int(result != 0) | other], strict=False))

    def do_ISETP(self, form, lane):
        first, second, other, *low = (self.get(each, lane) for each in form.operands[2:])
        how, *_, joint = (each for each in form.modifiers if each != "EX")
        if "U32" not in form.modifiers:
            first, second = signed(first), signed(second)
        holds = low[0] if low and first == second else int(COMPARISONS[how](first, second))
        if low and how == "EQ":
            holds &= low[0]
        results = [JOINTS[joint](holds, other), JOINTS[joint](1 - holds, other)]
        return dict(zip(form.operands[:2], results, strict=True))

    def do_FLO(self, form, lane):
        assert form.modifiers == ["U32"], form.text
        return {form.operands[0]: self.get(form.operands[1], lane).bit_length() - 1 & WORD}

    def do_P2R(self, form, lane):
        kept = self.get(form.operands[2], lane) & ~self.get(form.operands[3], lane)
        saved = sum(self.get(name, lane) << int(name[1]) for name in form.masked)
        return {form.operands[0]: kept | saved}

    def do_R2P(self, form, lane):
        return {name: self.get(form.operands[1], lane) >> int(name[1]) & 1 for name in form.masked}

    def do_VOTE(self, form, lane):
        assert form.modifiers == ["ANY"], form.text
        ballot = sum(self.get(form.operands[-1], each) << each for each in LANES)
        return dict(zip(form.operands[-2::-1], [int(ballot != 0), ballot], strict=False))

    def do_SHFL(self, form, lane):
        assert form.modifiers == ["IDX"] and form.operands[4] == "0x1f", form.text
        source = self.get(form.operands[3], lane) & 31
        value = self.get(form.operands[2], source) if source in LANES else 0xDEADBEEF
        return {form.operands[1]: value}

    def do_R2UR(self, form, lane):
        is_uniform = len(set(self.lanes(form.operands[-1]))) == 1
        require(is_uniform, f"the threads disagree: {form.text}")
        return {form.operands[-2]: self.get(form.operands[-1], lane)}

    def do_S2R(self, form, lane):
        if form.operands[1] in self.specials:
            return {form.operands[0]: self.specials[form.operands[1]][lane]}
        if form.operands[1] == "SR_CgaCtaId":
            return {form.operands[0]: 0}
        if form.operands[1] == "SR_LANEID":
            return {form.operands[0]: LANE_NUMBERS[lane]}
        kind, axis = form.operands[1].removeprefix("SR_").split(".")
        return {
            form.operands[0]: SPECIALS[kind]["XYZ".index(axis)] + lane * (kind + axis == "TIDX")
        }

    def do_LDC(self, form, lane):
        words = self.constant(form.operands[1], lane, form.size)
        return dict(zip(row(form.operands[0], len(words)), words, strict=True))

    def do_STL(self, form, lane):
        for at, name in enumerate(row(form.operands[1], form.size // 4)):
            self.stack[lane, form.address[1] + 4 * at] = self.get(name, lane)
        return {}

    def do_LDL(self, form, lane):
        registers = enumerate(row(form.operands[0], form.size // 4))
        return {name: self.stack[lane, form.address[1] + 4 * at] for at, name in registers}

    def in_shared(self, operand, lane):
        return sum(self.get(term, lane) for term in operand.strip("[]").split("+")) & WORD

    def do_LDS(self, form, lane):
        address = self.in_shared(form.operands[1], lane)
        return {form.operands[0]: self.load(self.shared, address, 4)[0]}

    def do_STS(self, form, lane):
        self.shared[self.in_shared(form.operands[0], lane)] = self.get(form.operands[1], lane)
        return {}

    def do_BAR(self, form, lane):
        self.barriers += lane == 0
        return {}

    def target(self, form, lane):
        """The host and other blocks see the mailbox and the scratch memory as the kernel runs."""
        address, facts = self.pair(form.address[0], lane) + form.address[1], self.kernel.facts
        areas = {
            "SYS": (facts.mailbox, RECORDS_AT + RECORDS * RECORD.size),
            "GPU": (facts.scratch, 8 * SEEN + 4),
        }
        for scope, (start, size) in areas.items():
            if start <= address <= start + size - form.size:
                is_seen = {"STRONG", scope} <= set(form.modifiers)
                require(is_seen, f"others may not see it: {form.text}")
                for at in range(address, address + form.size, 4):
                    self.memory.setdefault(at, 0)
                break
        else:
            is_footprint = form.name == "ATOMG" and address >> 32 == FOOTPRINTS >> 32
            require(form.name == "LDG" or is_footprint, f"the added code writes at {address:#x}")
        require("E" in form.modifiers, f"its address has 32 bits: {form.text}")
        return address, self.load(self.memory, address, form.size)

    def do_LDG(self, form, lane):
        words = self.target(form, lane)[1]
        return dict(zip(row(form.operands[0], len(words)), words, strict=True))

    def do_STG(self, form, lane):
        words = [self.get(name, lane) for name in row(form.operands[1], form.size // 4)]
        self.memory.put(self.target(form, lane)[0], f"{len(words)}I", *words)
        return {}

    def do_ATOMG(self, form, lane):
        address, words = self.target(form, lane)
        old = sum(word << 32 * at for at, word in enumerate(words))
        if form.modifiers[1:3] == ["MAX", "64"]:
            self.memory.put(address, "Q", max(old, self.pair(form.operands[3], lane)))
        elif form.modifiers[1] == "OR":
            self.memory.put(address, "I", old | self.get(form.operands[3], lane))
        else:
            assert form.modifiers[1:3] == ["ADD", "STRONG"], form.text
            self.memory.put(address, "I", old + self.get(form.operands[3], lane) & WORD)
        return dict(zip(row(form.operands[1], len(words)), words, strict=True))

    def do_NOP(self, form, lane):
        return {}

    def do_PLOP3(self, form, lane):
        assert form.operands[5] == "0x80", form.text
        return {form.operands[0]: min(self.get(each, lane) for each in form.operands[2:5])}

    do_UIMAD, do_LDCU = do_IMAD, do_LDC
    do_UMOV, do_UIADD3, do_USHF, do_ULDC, do_MEMBAR = do_MOV, do_IADD3, do_SHF, do_LDC, do_NOP

    def run(self, index, last, on_original):
        """Until the original instruction `last` has had its turn."""
        for _ in range(STEP_LIMIT):
            if last < self.kernel.heads.get(index, index) < len(self.kernel.original):
                return
            each = self.kernel.copy[index]
            form = each.form
            index += 1
            if each.origin:
                on_original(each)
                continue
            active = [lane for lane in LANES if self.get(form.guard, lane)]
            if form.name in ("BRA", "CALL", "RET"):
                is_whole = len(active) in (0, len(LANES)) or "ANY" in form.modifiers
                require(is_whole, "it splits the warp", each)
                if active and form.name == "RET":
                    index = self.pair(form.operands[0].split()[0], 0) // 16
                elif active:
                    index = each.targets[0]
                continue
            run = getattr(self, "do_" + form.name, None)
            assert run, f"the interpreter has yet to learn {form.text}"
            for lane, results in [(lane, run(form, lane)) for lane in active]:
                for name, value in results.items():
                    if name[-1] not in "ZT":
                        self.lanes(name)[lane] = value
        require(False, "the added code does not end")


class Launch:
    """A map of a few buffers, and a warp that has run the kernel's first instruction."""

    def __init__(self, kernel, choices):
        self.kernel, self.choices, self.warp = kernel, choices, Warp(kernel, choices)
        facts, attributes = kernel.facts, f".nv.info.{kernel.name}"
        self.used = {}
        for _, words in kernel.module.attributes(attributes, UNUSED_BYTES):
            for offset, mask in zip(words[::2], words[1::2], strict=False):
                self.used[offset // 16] = (mask & 0xFFFF).bit_length()
        self.choose_buffers()
        self.edges = [0, *(edge for buffer in self.buffers for edge in buffer), LONG]
        ((_, (_, place)),) = kernel.cubin.attributes(attributes, PARAMETER_BANK)
        self.parameters = place & 0xFFFF
        self.header = self.parameters + facts.parameter_offset
        self.views = self.header + HEADER_BYTES + 16 * len(facts.guesses)
        at = self.views + VIEW_BYTES * facts.view_count
        for view in range(self.views, at, VIEW_BYTES):
            self.warp.bank.put(view, VIEW_LAYOUT, 0, LONG, *[0] * 8)
        self.watch, at = at, at + facts.watch_bytes
        if facts.checks_views:  # an access with no view reads these, and ignores them
            self.warp.bank.put(0, "12I", *(choices.getrandbits(32) for _ in range(12)))
        self.ends = at + facts.map_bytes
        end = self.ends + facts.has_ends * facts.parameter_offset // 2
        require(end == self.parameters + (place >> 16), "its added parameter has another size")
        edges = self.with_arena() if choices.random() < 0.3 else self.edges
        self.is_inline = 8 + 8 * len(edges) <= facts.map_bytes and choices.random() < 0.7
        memory, at = (self.warp.bank, at) if self.is_inline else (self.warp.memory, MAP)
        memory.put(at, f"{len(edges) + 1}Q", len(edges) - 1, *edges)
        self.ticket = choices.randrange(1, 1 << 31)
        self.begin(self.buffers[0])

    def begin(self, buffer, shared_end=0, doubts_descriptors=0, is_sure=False, watch=0):
        """Writes a new header and bounds. Blackwell's warps take the bounds in as they start."""
        warp, facts, choose = self.warp, self.kernel.facts, self.choices.choice
        for at, (first, end) in enumerate(facts.guesses):
            guess = buffer if is_sure or self.choices.random() < 0.8 else choose(self.buffers)
            bounds = guess[0] - first, guess[1] - end
            bounds = bounds if bounds[0] <= bounds[1] else (1, 0)
            warp.bank.put(self.header + HEADER_BYTES + 16 * at, "QQ", *bounds)
        is_first = self.header not in warp.bank
        self.ticket += 1
        never_skip, is_unskipped = choose([(0, 0)] * 6 + [(1, 0), (0, 1)])
        self.skips = not never_skip and not is_unskipped
        header = 0 if self.is_inline else MAP, self.ticket, never_skip, shared_end
        warp.bank.put(self.header, "Q6I", *header, doubts_descriptors, watch, PATTERN)
        warp.memory.put(facts.mailbox + UNSKIPPED_AT, "I", self.ticket - 1 + is_unskipped)
        if is_first or self.kernel.module.architecture >= 100:
            warp.run(0, 0, lambda _: None)

    def run_and_read(self, first, last, on_original):
        """Returns the records that the run has added."""
        warp, counter = self.warp, self.kernel.facts.scratch + 8 * SEEN
        warp.memory[counter] = start = self.choices.choice([0, 5, RECORDS - 1, 3 * RECORDS - 2])
        warp.run(first, last, on_original)
        return [self.read_record(number) for number in range(start, warp.memory[counter])]

    def choose_buffers(self):
        """Many of them begin or end at a multiple of 4 GiB, or close to one."""
        choose, self.buffers, end = self.choices.choice, [], 0x7F00 * GIB4
        for _ in range(choose([1, 2, 3, 7])):
            size = choose([1, 6, 64, 1000, 4096, 1 << 20, 1 << 25, 5 << 30])
            border = (end // GIB4 + 3) * GIB4
            near = [border, border - size, border - size // 2, border - size + 64, border + 256]
            start = choose([*near, end + 64, *[border + (1 << 30)] * 4]) & ~15
            end = start + size
            self.buffers.append((start, end))

    def with_arena(self):
        """The edges of a map that leaves the bounds of one buffer to the table of mappings."""
        edges, at = list(self.edges), 1 + 2 * self.choices.randrange(len(self.buffers))
        start, end = edges[at : at + 2]
        edges[at] = max(edges[at - 1] + 2, start - 2 * GIB4) | 1
        edges[at + 1] = min(edges[at + 2] - 2, end + 2 * GIB4)
        for unit in range(edges[at] // UNIT_BYTES, edges[at + 1] // UNIT_BYTES + 1):
            self.warp.memory.put(self.kernel.facts.mailbox + unit % UNITS * 16, "QQ", start, end)
        return edges

    def pick_pointer(self, head, buffer):
        """Runs a load from an array of arguments, which finds the buffer."""
        word = self.choices.randrange(self.kernel.facts.parameter_offset // 8)
        pointer, end = buffer
        self.warp.bank.put(self.parameters + 8 * word, "Q", pointer)
        end, facts = min(end, pointer | WORD) & WORD & ~1, self.kernel.facts
        wraps = end < facts.highest_end or (pointer & WORD) - facts.lowest_first > WORD
        self.warp.bank[self.ends + 4 * word] = 1 if wraps else end
        operand = self.kernel.original[head].form.operands[1]
        index, offset = re.search(r"\[(U?R\d+)\+?(.*)\]", operand).groups()
        position = self.parameters + 8 * word - int(offset or "0", 16) & WORD
        self.warp.values[index] = [position for _ in LANES]
        self.warp.run(head, head, lambda _: None)

    def level(self, site, lane):
        """How bad the access is (0 if not at all), its address, and the offset of its last byte."""
        form, warp = site.form, self.warp
        address = warp.pair(form.address[0], lane) + form.address[1] & LONG
        size = min(self.used.get(site.index) or form.size, form.size)
        if "ZFILL" in form.modifiers:
            address, size = address - address % form.size, size - address % form.size
        at = bisect.bisect_right(self.edges[:-1], address)
        if address % form.size:
            level = MISALIGNED
        elif at % 2:
            level = OUTSIDE
        else:
            level = PARTLY_OUTSIDE * (address + size > self.edges[at])
        return level, address, size - 1

    def choose_addresses(self, sites, buffer):
        """Mostly fine ones, so that a single bad one has to be noticed."""
        choose, warp = self.choices.choice, self.warp
        for name in {name for site in sites for name in (site.form.guard, site.form.source)}:
            if "PT" not in name:
                holds = [int(self.choices.random() < 0.8) for _ in LANES]
                warp.values[name.lstrip("!")] = [each ^ (name[0] == "!") for each in holds]
        odd = choose([None, *sites, *sites])
        for base in sorted({site.form.address[0] for site in sites}):
            own = [site.form for site in sites if site.form.address[0] == base]
            lowest = min(own, key=lambda form: form.address[1])
            addresses = [buffer[0] - lowest.address[1] + choose([0, 16]) for _ in LANES]
            if odd and odd.form.address[0] == base:
                size = odd.form.size
                edge = choose([*buffer, *buffer, choose(self.edges[:-1])]) & -size
                step = choose([0, 0, -size, -size, size, 1, size // 2, 4096, GIB4, -GIB4, 1 << 63])
                addresses[choose(LANES)] = edge + step - odd.form.address[1]
            # Alignment is left to the hardware where the offset itself is misaligned.
            for form in (form for form in own if form.address[1] % form.size):
                addresses = [at - (at + form.address[1]) % form.size for at in addresses]
            for at, name in enumerate(row(base, 2)):
                warp.values[name] = [address >> 32 * at & WORD for address in addresses]

    def try_group(self, group, picks):
        """Returns how many accesses were bad."""
        warp, choose = self.warp, self.choices.choice
        sites = [self.kernel.original[at] for at in sorted(group.sites)]
        buffer = choose(self.buffers)
        self.begin(buffer)
        is_null = picks and choose([0, 0, 1])
        for head in self.choices.sample(picks, min(len(picks), choose([0, 8, 8]))):
            self.pick_pointer(head, (0, 0) if is_null else buffer)
        self.choose_addresses(sites, (4096, 8192) if is_null else buffer)
        verdicts = {
            site.index: {lane: self.level(site, lane) for lane in self.active(site.form)}
            for site in sites
        }
        results = {name for site in sites for name in names(site.writes & REGISTERS)}
        expected = {name: list(warp.lanes(name)) for name in results}
        told = re.sub(r"\d{9,}", lambda n: hex(int(n[0])), f"with {self.buffers} and {verdicts}")

        def on_original(each):
            levels = verdicts.get(each.origin.index)
            if levels is None:
                return
            skipped = [lane for lane in levels if self.skips and levels[lane][0] > PARTLY_OUTSIDE]
            going = [lane for lane in levels if lane not in skipped]
            require(self.active(each.form) == going, f"lanes {going} are to go, {told}", each)
            for name in names(each.writes & REGISTERS):
                wanted = [0 if lane in skipped else expected[name][lane] for lane in LANES]
                require(warp.lanes(name) == wanted, f"{name} is not {wanted}, {told}", each)
                expected[name] = wanted

        records = self.run_and_read(group.head, sites[-1].index, on_original)
        for site in sites:
            bad = {lane: each for lane, each in verdicts[site.index].items() if each[0]}
            own = {lane: verdict for index, lane, verdict in records if index == site.index}
            worst = max((level for level, _, _ in bad.values()), default=None)
            require(own.items() <= bad.items(), f"it records {own}, {told}", site)
            require(
                worst == max((v[0] for v in own.values()), default=None), f"no record, {told}", site
            )
        return sum(bool(level) for each in verdicts.values() for level, _, _ in each.values())

    def active(self, form):
        conditions = form.guard, form.source
        return [lane for lane in LANES if all(self.warp.get(name, lane) for name in conditions)]

    def read_record(self, number):
        facts = self.kernel.facts
        at = facts.mailbox + RECORDS_AT + number % RECORDS * RECORD.size
        (
            address,
            site,
            first,
            ticket,
            copy,
            level,
            was_skipped,
            last_byte,
            second,
            *block,
            thread,
            third,
        ) = RECORD.unpack(self.warp.memory.take(at, RECORD.size))
        x, y, z = (thread >> shift & 1023 for shift in (0, 10, 20))
        require(first == second == third == number + 1, "a record has the wrong number")
        require((ticket, copy) == (self.ticket, facts.serial), "a record names another launch")
        is_known = tuple(block) == SPECIALS["CTAID"] and (y, z) == SPECIALS["TID"][1:]
        require(is_known, "a record names another thread")
        require(
            was_skipped == (self.skips and PARTLY_OUTSIDE < level < UNWRITTEN),
            "a record is wrong about skipping",
        )
        level = OUTSIDE if OUTSIDE <= level < MISALIGNED else level
        return (site >> SITE_INDEX_AT) - 1, x - SPECIALS["TID"][0], (level, address, last_byte)


def check_verdicts(kernel, groups, launches):
    """Each launch tries a few groups in turn, which thus meet what the others left behind.
    Returns how many accesses were bad."""
    heads = [kernel.original[group.head] for group in groups if group.head]
    picks = [each.index for each in heads if each.form.name in ("LDC", "ULDC")]
    for each in (kernel.original[index] for index in picks):
        require(
            each.form.size == 8, "it is taken for a pointer, and may not be aligned like one", each
        )
    groups = [group for group in groups if group.sites]
    choices, bad = random.Random(kernel.name), 0
    for _ in range(launches if groups else 0):
        launch = Launch(kernel, choices)
        for group in choices.choices(groups, k=2):
            bad += sum(launch.try_group(group, picks) for _ in range(3))
    return bad
