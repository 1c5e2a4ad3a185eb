"""Runs NVIDIA's disassembler, and reads from its text what each instruction does."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

INSTRUCTION = re.compile(
    r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;\s*/\* 0x(\w{16}) \*/.*\n\s*/\* 0x(\w{16}) \*/(.*)"
)
# Above a function, the table of live registers names its files and numbers their columns.
TABLE_HEAD = re.compile(r"// \+-[-+]*\n((?:.*// \|.*\n)+?).*// \+-")

SPACES = {
    "LD": "generic", "ST": "generic", "ATOM": "generic",
    "LDG": "global", "STG": "global", "ATOMG": "global", "RED": "global", "REDG": "global",
    "LDGSTS": "global",
    "LDS": "shared", "STS": "shared", "ATOMS": "shared", "LDSM": "shared", "STSM": "shared",
    "LDL": "local", "STL": "local",
}  # fmt: skip


@dataclass
class Instruction:
    text: str  # without its predicate
    bits: int
    written: frozenset = frozenset()  # such as R4 and UR6

    @property
    def name(self):
        return self.text.split()[0].split(".")[0]

    @property
    def modifiers(self):
        return self.text.split()[0].split(".")[1:]

    @property
    def operands(self):
        return self.text.replace(".reuse", "").partition(" ")[2].split(", ")


def table_columns(head):
    """For each position in a row of the table, its register's name or None."""
    rows = [row[row.index("// |") :] for row in head.splitlines()]
    columns = [None] * len(rows[0])
    for cell in re.finditer(r"\|\s*(U?)GPR\s*(?=\|)", rows[0]):
        for at in range(cell.start() + 1, cell.end()):
            digits = "".join(row[at] for row in rows[1:]).strip()
            if digits.isdigit():
                columns[at] = f"{cell[1]}R{int(digits)}"
    return columns


def parse(listing):
    instructions = []
    parts = ["", *TABLE_HEAD.split(listing)]
    for head, body in zip(parts[::2], parts[1::2], strict=True):
        columns = table_columns(head) if head else []
        for text, low, high, row in INSTRUCTION.findall(body):
            written = {columns[mark.start()] for mark in re.finditer("[x^]", row.lstrip())}
            bits = int(high + low, 16)
            instructions.append(
                Instruction(re.sub(r"^@\S+ +", "", text), bits, frozenset(written - {None}))
            )
    return instructions


def tool(name):
    """The toolkit's program, or the one from NVIDIA's package in scripts/requirements.txt."""
    toolkit = Path(__file__).resolve().parents[2] / ".toolkit/cuda/bin"
    package = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
    path = shutil.which(name, path=f"{toolkit}:{package}:{os.environ['PATH']}")
    assert path, f"{name} was not found: run scripts/setup"
    return path


def nvdisasm(*arguments):
    command = [tool("nvdisasm"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assemble(architecture, text, folder):
    source, cubin = folder / "code.ptx", folder / "code.cubin"
    source.write_text(text)
    subprocess.run([tool("ptxas"), f"-arch=sm_{architecture}", source, "-o", cubin], check=True)
    return cubin


def disassemble(cubin):
    result = nvdisasm("--print-code", "-hex", "--life-range-mode=narrow", cubin)
    assert result.returncode == 0, result.stderr
    return parse(result.stdout)


def disassemble_bits(architecture, candidates, scratch):
    """Disassembles 128-bit numbers, leaving out those that are no instruction."""
    while True:
        scratch.write_bytes(b"".join(bits.to_bytes(16, "little") for bits in candidates))
        result = nvdisasm("-hex", "--no-dataflow", f"--binary=SM{architecture}", scratch)
        refused = {int(at, 16) // 16 for at in re.findall(r"address 0x(\w+)", result.stderr)}
        if not refused:
            break
        candidates = [bits for i, bits in enumerate(candidates) if i not in refused]
    assert result.returncode == 0, result.stderr
    return [each for each in parse(result.stdout) if not re.search(r"INVALID|\?\?\?", each.text)]
