"""Compares the decoder with NVIDIA's disassembler. As a program, it does so for any cubins:

.venv/bin/python tests/decoder/decoder_compare.py build 120 CUBIN...
"""

import json
import re
import struct
import subprocess
import sys
from collections import Counter, namedtuple
from pathlib import Path

from decoder_listing import SPACES, disassemble

Access = namedtuple("Access", "space direction size base scale uniform offset wide lanes")
ZERO = 255
WORD = 0xFFFFFFFF

# The thread of probe.c.
THREAD, BLOCK, GRID_SIZE, BLOCK_SIZE = (3, 5, 7), (11, 13, 17), (19, 23, 29), (31, 37, 41)
SEEDS = {"R": 0, "UR": 1000, "bank": 2000}


def made_up(file, index):
    return (SEEDS[file] + index + 1) * 0x9E3779B1 & WORD


def probe(build, mode, architecture, instructions=()):
    command = [build / "programs/decoder_probe", mode, *map(str, divmod(architecture, 10))]
    code = b"".join(instruction.bits.to_bytes(16, "little") for instruction in instructions)
    output = subprocess.run(command, input=code, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(b"[" + b",".join(output.splitlines()) + b"]")


def size_of(instruction):
    if instruction.name in ("LDSM", "STSM"):
        return 16
    for modifier in instruction.modifiers:
        if match := re.fullmatch(r"(?:[USF]|BF)?(8|16|32|64|128|256)(?:x(\d))?", modifier):
            return int(match[1]) // 8 * int(match[2] or 1)
    return 4


def expected_access(instruction):
    name, modifiers = instruction.name, instruction.modifiers
    if name not in SPACES:
        return None
    base, scale, uniform, offset, adds = ZERO, 1, ZERO, 0, False
    # The last brackets: a descriptor comes before them, as does the target of a copy.
    for term in re.findall(r"\[(.*?)\]", instruction.text)[-1].split("+"):
        register, _, suffix = term.partition(".")
        if "0x" in term:
            offset = int(term, 16)
            # An offset with no register before it is printed without its sign.
            if base == ZERO and 1 << 23 <= offset < 1 << 24 and name not in ("LD", "ST"):
                offset -= 1 << 24
        elif register.startswith("UR"):
            uniform, adds = int(register[2:].replace("Z", str(ZERO))), True
        else:
            base = int(register[1:].replace("Z", str(ZERO)))
            scale = int(suffix[1:]) if suffix.startswith("X") else 1
    lanes = 32
    if name in ("LDSM", "STSM"):
        lanes = 8 * int(modifiers[-1]) if modifiers[-1].isdigit() else 8
    direction = "read" if name.startswith("LD") else "write"
    wide = "E" in modifiers and not adds
    size = size_of(instruction)
    return Access(SPACES[name], direction, size, base, scale, uniform, offset, wide, lanes)


def operand_value(text):
    """Raises ValueError for one that has no made-up value."""
    if text.startswith("-"):
        return -operand_value(text[1:])
    if text in ("RZ", "URZ"):
        return 0
    if match := re.fullmatch(r"(U?R)(\d+)", text):
        return made_up(match[1], int(match[2]))
    if match := re.fullmatch(r"SR_(TID|CTAID)\.([XYZ])", text):
        return (THREAD if match[1] == "TID" else BLOCK)["XYZ".index(match[2])]
    if match := re.fullmatch(r"c\[0x0\]\[(0x\w+|U?RZ)\]", text):
        return made_up("bank", operand_value(match[1]) // 4)
    return int(text, 16)


def expected_value(instruction):
    """The low word of its result, or None for an instruction that the decoder should not try."""
    name, modifiers = instruction.name.removeprefix("U"), set(instruction.modifiers)
    operands = [text for text in instruction.operands if not re.fullmatch(r"!?U?P\w", text)][1:]
    if name == "HFMA2" and operands[:2] == ["-RZ", "RZ"] and modifiers <= {"MMA"}:
        halves = (float(text.strip().replace("QNAN", "nan")) for text in operands[:1:-1])
        return int.from_bytes(struct.pack("<2e", *halves), "little")
    neutral = {"64", "128", "U32", "S32", "U64", "S64", "WIDE", "MOV", "SHL", "IADD", "LUT", "L"}
    if modifiers - neutral - {"PAND"}:  # which is about its predicate
        return None
    values = [operand_value(text) & WORD for text in operands]
    match name, values:
        case "MOV" | "LDC" | "LDCU" | "S2R" | "S2UR", [a]:
            return a
        case "IADD" | "IADD3" | "VIADD", _:
            return sum(values) & WORD
        case "IMAD", [a, b, c]:
            return (a * b + c) & WORD
        case "LEA", [a, b, shift]:
            return ((a << shift) + b) & WORD
        case "SHF", [a, shift, _]:
            return (a << min(shift, 32)) & WORD
        case "LOP3", [a, b, c, table]:
            rows = ((a >> i & 1) * 4 + (b >> i & 1) * 2 + (c >> i & 1) for i in range(32))
            return sum((table >> row & 1) << i for i, row in enumerate(rows))
    return None


def reads_sizes(instruction):
    """Whether it may read the size of the block or the grid. Whole kernels test those."""
    return re.search(r"c\[0x0\]\[(U?RZ|0x[0-9a-f]|0x1[0-7]|0x3[67].)\]", instruction.text)


def compare(build, architecture, instructions, optional=()):
    """Returns counts of what was compared, and a line for each disagreement.

    Accesses whose names are `optional` may be left undecoded.
    """
    counts, wrong = Counter(instructions=len(instructions)), []
    decoded = probe(build, "each", architecture, instructions)
    for instruction, (fields, written, value) in zip(instructions, decoded, strict=True):
        problems = []
        access, expected = fields and Access(*fields), expected_access(instruction)
        counts["accesses"] += bool(expected)
        if access != expected and (access or instruction.name not in optional):
            problems.append(f"decoded as {access}, not {expected}")
        # The listing takes a call to write whatever its function does.
        missed = instruction.written - set(written.split())
        if missed and instruction.name != "CALL":
            problems.append(f"also writes {sorted(missed)}")
        # A number such as 32@lo(name) is filled in when the code is loaded.
        if value is not None and not reads_sizes(instruction) and "@" not in instruction.text:
            counts["values"] += 1
            try:
                right = expected_value(instruction)
            except ValueError:
                right = None
            if value != right:
                problems.append(f"gives {value}, not {right}")
        wrong += [f"{instruction.bits:032x} {instruction.text}: {text}" for text in problems]
    return counts, wrong


def main(build, architecture, *cubins):
    total, failed = Counter(), 0
    for cubin in cubins:
        counts, wrong = compare(Path(build), int(architecture), disassemble(cubin))
        total += counts
        failed += len(wrong)
        print(*(f"{cubin}: {line}\n" for line in wrong), sep="", end="")
    print(*(f"{count} {name}," for name, count in total.items()), failed, "wrong")
    return failed != 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
