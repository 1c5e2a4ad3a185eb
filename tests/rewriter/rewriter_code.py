"""Reads kernels and their checked copies. What an instruction does comes from NVIDIA's
disassembler, and never from the rewriter's tables."""

import functools
import json
import operator
import re
import struct
import subprocess
from dataclasses import dataclass, field
from types import SimpleNamespace

from decoder_listing import SPACES, TABLE_HEAD, nvdisasm

# A set of places is a number with a bit for each.
PLACES = [
    f"{file}{number}"
    for file, count in [("R", 256), ("UR", 80), ("P", 8), ("UP", 8)]
    for number in range(count)
]
BIT = {name: 1 << at for at, name in enumerate(PLACES)}
REGISTERS, UNIFORMS, PREDICATES = BIT["UR0"] - 1, BIT["P0"] - BIT["UR0"], BIT["UP0"] - BIT["P0"]
FILES = {"GPR": "R", "UGPR": "UR", "PRED": "P", "UPRED": "UP"}

BULK = {"UBLKCP", "UBLKRED", "UTMALDG", "UTMASTG", "UTMAREDG"}

GUARD, SOURCE, SETS, REUSE = 15 << 12, 15 << 87, 7 << 110, 15 << 122
NO_SCOREBOARD = 7
FRAME_BYTES, STACK_BYTES, PARAMETER_BANK, REGISTER_COUNT, UNUSED_BYTES = 17, 18, 10, 47, 68

LINE = re.compile(r"^(?:(\S+):|\s+/\*([0-9a-f]{4,})\*/\s+([^;]*?)\s*;)(.*)", re.MULTILINE)
ADDRESS = re.compile(r"\[(R\d+|RZ)(?:\.64)?(?:\+(-?0x\w+))?\]")
NAME = re.compile(r"\bU?[RP]\d+")


class Defect(Exception):
    pass


def require(condition, message, *instructions):
    if not condition:
        raise Defect(message + "".join(f"\n  {each}" for each in instructions))


def names(places):
    found = []
    while places:
        found.append(PLACES[places.bit_length() - 1])
        places ^= BIT[found[-1]]
    return found


def row(name, count):
    """The registers from this one on."""
    file = name.rstrip("0123456789")
    return [f"{file}{int(name[len(file) :]) + i}" for i in range(count)] if file != name else []


def places(some):
    return sum(BIT.get(name, 0) for name in set(some))


class Form:
    """An instruction's text, taken apart."""

    def __init__(self, text):
        self.text = text
        parts = re.match(r"(?:@(\S+)\s+)?(\S+) *(.*)", re.sub(r"\.reuse|\s*\(\*.*", "", text))
        self.guard = parts[1] or "PT"
        self.name, *self.modifiers = parts[2].split(".")
        self.operands = parts[3].split(", ") if parts[3] else []
        self.is_access = SPACES.get(self.name) in ("global", "generic")
        self.is_shared = SPACES.get(self.name) == "shared"
        self.is_bulk = self.name in BULK and self.modifiers[:2] != ["S", "S"]

    @functools.cached_property
    def size(self):
        """In bytes, of what it loads or stores."""
        for modifier in self.modifiers:
            if found := re.fullmatch(r"(?:[USF]|BF)?(8|16|32|64|128|256)(?:x(\d))?", modifier):
                return int(found[1]) // 8 * int(found[2] or 1)
        return 4

    @functools.cached_property
    def address(self):
        """Its register and offset; of a copy, those in global memory. None if there is more."""
        operand = [each for each in self.operands if "[" in each][-1]
        found = ADDRESS.search(operand)
        return found and (found[1], int(found[2] or "0", 16))

    @property
    def source(self):
        """A copy reads nothing unless this predicate holds too."""
        return self.operands[2] if self.name == "LDGSTS" and self.operands[2:] else "PT"

    @functools.cached_property
    def uses(self):
        """What it reads and writes. This is right only for instructions that checks are made of."""
        operands, results = self.operands, 1
        if self.name in ("NOP", "BRA", "CALL", "RET", "MEMBAR", "BAR", "STL", "STS", "STG"):
            results = 0
        elif self.name in ("ISETP", "SHFL", "ATOMG", "PLOP3"):
            results = 2
        elif self.name in ("VOTE", "VOTEU"):
            results = len(operands) - 1
        elif self.name == "LOP3":
            results = len(operands) - 5
        elif self.name in ("IADD3", "UIADD3", "LEA"):
            results += sum("P" in each for each in operands[1:3])
        written = NAME.findall(" ".join(operands[:results]))
        read = NAME.findall(" ".join([self.guard, *operands[results:]]))
        if self.name in ("LDL", "LDG", "LDC", "ULDC", "LDCU", "ATOMG"):
            written += row(operands[results - 1], self.size // 4)
        if self.name in ("STL", "STG", "ATOMG"):
            read += row(operands[-1], self.size // 4)
        if self.is_access:
            read += row(self.address[0], 2)
        if self.name == "RET":
            read += row(read[-1], 2)
        if "WIDE" in self.modifiers:
            written += row(operands[0], 2)
            read += row(operands[-1], 2)
        if self.name in ("P2R", "R2P"):
            (read if self.name == "P2R" else written).extend(self.masked)
        return places(read), places(written)

    @property
    def masked(self):
        return [f"P{i}" for i in range(7) if int(self.operands[-1], 16) >> i & 1]


form_of = functools.lru_cache(1 << 17)(Form)


@dataclass(slots=True)
class Instruction:
    index: int
    form: Form
    bits: int
    reads: int = 0
    writes: int = 0
    live: int = 0  # before it
    targets: list = field(default_factory=list)  # where it can lead, besides the next
    origin: "Instruction | None" = None  # in a copy, the original that it stands for

    def __str__(self):
        schedule = f"stall {self.stall}, sets {self.sets}, waits {self.waits:06b}"
        return f"{16 * self.index:#06x} {self.form.text} ({schedule})"

    stall = property(lambda self: self.bits >> 105 & 15)
    sets = property(lambda self: self.bits >> 110 & 7)
    holds = property(lambda self: self.bits >> 113 & 7)  # until its operands are read
    waits = property(lambda self: self.bits >> 116 & 63)

    @property
    def goes_on(self):
        form = self.form
        if form.name not in ("BRA", "BRX", "EXIT", "RET"):
            return True
        has_condition = len(form.operands) > (form.name != "EXIT") and form.name != "BRX"
        return form.guard != "PT" or has_condition


class Cubin:
    def __init__(self, contents):
        self.contents = contents
        table, count, titles = struct.unpack_from("<Q12xHH", contents, 40)
        headers = [struct.unpack_from("<I20xQQII", contents, table + 64 * i) for i in range(count)]
        self.sections = {
            contents[headers[titles][1] + name : contents.index(0, headers[titles][1] + name)]: rest
            for name, *rest in headers
        }
        self.architecture = contents[49 if contents[8] > 7 else 48]

    def section(self, name):
        start, size, _, _ = self.sections[name.encode()]
        return self.contents[start : start + size]

    def symbol(self, kernel):
        return self.sections[f".text.{kernel}".encode()][3] & 0xFFFFFF

    def kernels(self):
        symbols = self.section(".symtab")
        functions = [name[6:].decode() for name in self.sections if name.startswith(b".text.")]
        return [name for name in functions if symbols[24 * self.symbol(name) + 5] & 0x10]

    def all_attributes(self, section):
        """The position in the file, the number, the value and the words of each."""
        at, size, _, _ = self.sections[section.encode()]
        end = at + size
        while at < end:
            kind, number, value = struct.unpack_from("<BBH", self.contents, at)
            size = value * (kind == 4)
            yield at + 4, number, value, struct.unpack_from(f"<{size // 4}I", self.contents, at + 4)
            at += 4 + size

    def attributes(self, section, wanted):
        return [(at, words) for at, id, _, words in self.all_attributes(section) if id == wanted]

    def number(self, kernel, wanted):
        symbol = self.symbol(kernel)
        return next((n for _, (of, n) in self.attributes(".nv.info", wanted) if of == symbol), 0)

    def with_fewer_registers(self):
        """The disassembler makes no table of live registers for a module that has all 255."""
        contents = bytearray(self.contents)
        for at, (_, count) in self.attributes(".nv.info", REGISTER_COUNT):
            contents[at + 4] = min(count, 254)
        table, count = struct.unpack_from("<Q12xH", contents, 40)
        for at in range(table + 47, table + 64 * count, 64):
            contents[at] = min(contents[at], 254)
        return contents


def words_of(code):
    return [int.from_bytes(code[at : at + 16], "little") for at in range(0, len(code), 16)]


def table_cells(head):
    """For each file of registers, where its columns lie in a row, and its first place."""
    rows = [line[line.index("// |") :] for line in head.splitlines()]
    for cell in re.finditer(r"\|\s*(\w+)\s*(?=\|)", rows[0]):
        start = rows[-1].index("#", cell.start()) + 2
        yield slice(start, cell.end()), PLACES.index(FILES[cell[1]] + "0")


MARKS = [str.maketrans(" :v^x", digits) for digits in ("00101", "00011", "01101")]


@functools.lru_cache(1 << 16)
def read_cell(text, first):
    return [int(text[::-1].translate(marks) or "0", 2) << first for marks in MARKS]


def read_original(listing, code):
    """One section of a listing with the table of live registers."""
    instructions, labels, bits = [], {}, words_of(code)
    parts = TABLE_HEAD.split(listing)
    for head, body in zip(parts[1::2], parts[2::2], strict=True):
        cells = list(table_cells(head))
        for label, _, text, rest in LINE.findall(body):
            index = len(instructions)
            if label:
                labels[label] = index
                continue
            each = Instruction(index, form_of(text), bits[index])
            rest = rest[rest.find("// |") :]
            for columns, first in cells:
                reads, writes, live = read_cell(rest[columns], first)
                each.reads |= reads
                each.writes |= writes
                each.live |= live
            instructions.append(each)
    for index in range(len(instructions), len(bits)):  # the table omits an unreachable end
        instructions.append(Instruction(index, form_of("NOP"), bits[index]))
    link(instructions, labels)
    complete_liveness(instructions)
    return instructions


def link(instructions, labels):
    functions = [at for label, at in labels.items() if at and not label.startswith(".")]
    returns = []
    for each in instructions:
        form = each.form
        if form.name in ("BRA", "BRX", "CALL", "WARPSYNC") and "ABS" not in form.modifiers:
            named = [labels[word] for word in re.findall(r"[.$\w]+", form.text) if word in labels]
            each.targets = [at for at in named if at]
            if form.name == "CALL":
                each.targets = each.targets or functions
                returns.append(each.index + 1)
    for each in instructions:
        if each.form.name == "RET":
            each.targets = returns


def flow_back(instructions, onward, needs):
    """For each instruction, the predicates that it or a later one needs before they are set."""
    kills = [
        each.writes * (each.form.guard == "PT" and each.form.name != "CALL")
        for each in instructions
    ]
    needs, has_changed = [*needs, 0], True
    while has_changed:
        has_changed = False
        for index in reversed(range(len(instructions))):
            for at in onward[index]:
                if news := needs[at] & ~kills[index] & ~needs[index]:
                    needs[index] |= news
                    has_changed = True
    return needs


def complete_liveness(instructions):
    """The table takes no note of the predicates that P2R and R2P move, and has LDGSTS write the
    one that it reads. So live predicates are worked out here. A function also keeps those that
    its callers need."""
    for each in instructions:
        if each.form.name in ("P2R", "R2P"):
            each.reads, each.writes = each.form.uses
        elif each.form.name == "LDGSTS":
            each.writes = 0
    nexts = [[each.index + 1] * each.goes_on for each in instructions]
    pairs = list(zip(instructions, nexts, strict=True))
    live = flow_back(
        instructions,
        [after + each.targets * (each.form.name != "RET") for each, after in pairs],
        [
            each.reads & PREDICATES
            if each.form.name not in ("CALL", "RET")
            else places([each.form.guard.lstrip("!")])
            for each in instructions
        ],
    )
    returns = [each.targets * (each.form.name == "RET") for each in instructions]
    kept = flow_back(
        instructions,
        [after + each.targets * (each.form.name != "CALL") for each, after in pairs],
        [functools.reduce(operator.or_, (live[at] for at in some), 0) for some in returns],
    )
    for each, after in zip(instructions[-2::-1], instructions[::-1], strict=False):
        if each.form.guard != "PT":
            each.live |= each.writes & after.live
    for each in instructions:
        each.live = each.live & ~PREDICATES | live[each.index] | kept[each.index]


def disassemble(architecture, words, folder):
    """The form of each, and for a relative branch how many instructions further it leads."""
    words, path = list(words), folder / "code.bin"
    path.write_bytes(b"".join(bits.to_bytes(16, "little") for bits in words))
    result = nvdisasm("--no-dataflow", f"--binary=SM{architecture}", path)
    require(result.returncode == 0 and not result.stderr, result.stderr)
    found = {}
    for bits, (_, offset, text, _) in zip(words, LINE.findall(result.stdout), strict=True):
        require(not re.search(r"INVALID|\?", text), f"no instruction: {text}")
        distance = None
        if form_of(text).name in ("BRA", "CALL", "RET"):
            text, _, target = text.rpartition(" ")
            distance = (int(target, 16) - int(offset, 16)) // 16
            text += " there"
        found[bits] = form_of(text), distance
    return found


@dataclass
class Kernel:
    name: str
    facts: SimpleNamespace  # what the probe said
    module: Cubin
    cubin: Cubin  # the copy's
    original: list
    copy: list = None
    heads: dict = None  # where the added code is entered, and from which original instruction

    @functools.cached_property
    def words(self):
        return words_of(self.cubin.section(f".text.{self.name}"))

    def new_words(self):
        """Those that differ from the original in their place. A relocation has been applied to
        one that differs in its number."""
        old = [each.bits for each in self.original]
        ignored = REUSE | 0xFFFFFFFF << 32
        words = self.words
        changed = [new for new, was in zip(words, old, strict=False) if (new ^ was) & ~ignored]
        return changed + words[len(old) :]

    def read_copy(self, forms):
        self.copy = []
        for index, bits in enumerate(self.words):
            was = self.original[index] if index < len(self.original) else None
            if was and not (bits ^ was.bits) & 0xFFF:
                each = Instruction(
                    index, was.form, bits, was.reads, was.writes, 0, was.targets, was
                )
            else:
                form, distance = forms[bits]
                each = Instruction(index, form, bits)
                each.targets = [] if distance is None else [index + distance]
            self.copy.append(each)
        diverted = [each for each in self.copy[: len(self.original)] if not each.origin]
        self.heads = {at: each.index for each in diverted for at in each.targets}

    def places(self):
        """For each added instruction, the original one that the copy says a thread has reached."""
        table = self.cubin.section(".gpuguard.places")
        old, added = struct.unpack_from("<II", table)
        require((old, old + added) == (len(self.original), len(self.copy)), "wrong table of places")
        return dict(enumerate(struct.unpack_from(f"<{added}I", table, 8), old))


def rewrite(probe, path, module, chosen, folder, variables):
    """Returns the kernels that got a copy, and why each of the others got none."""
    command = ["env", *variables, probe, path, folder, *chosen]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    (folder / "module.cubin").write_bytes(module.with_fewer_registers())
    symbols = ",".join(str(module.symbol(name)) for name in chosen)
    result = nvdisasm("-c", "--life-range-mode=narrow", "-fun", symbols, folder / "module.cubin")
    assert result.returncode == 0, result.stderr
    parts = re.split(r"\t\.section\t\.text\.([^,]+),", result.stdout)
    listings = dict(zip(parts[1::2], parts[2::2], strict=True))
    kernels, refusals = [], []
    for number, (name, line) in enumerate(zip(chosen, output.splitlines(), strict=True)):
        facts = SimpleNamespace(**json.loads(line), path=folder / f"{number}.cubin")
        if hasattr(facts, "refused"):
            refusals.append(facts.refused)
        else:
            original = read_original(listings[name], module.section(f".text.{name}"))
            kernels.append(Kernel(name, facts, module, Cubin(facts.path.read_bytes()), original))
    return kernels, refusals


def read_copies(kernels, folder):
    words = dict.fromkeys(bits for kernel in kernels for bits in kernel.new_words())
    forms = disassemble(kernels[0].module.architecture, words, folder) if words else {}
    for kernel in kernels:
        kernel.read_copy(forms)
