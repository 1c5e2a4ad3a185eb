"""Holds the instruction decoder against NVIDIA's compiler and disassembler. It needs no GPU."""

import functools
import re
from pathlib import Path

import pytest
from decoder_compare import (
    BLOCK,
    BLOCK_SIZE,
    GRID_SIZE,
    THREAD,
    WORD,
    compare,
    expected_access,
    made_up,
    probe,
)
from decoder_corpus import corpus, header
from decoder_listing import SPACES, assemble, disassemble, disassemble_bits, nvdisasm, parse

ARCHITECTURES = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]
ONE_OF_EACH_FAMILY = [75, 80, 90, 100, 120]
# These have an address in brackets too: constants, and a question about an address's space.
NO_ACCESS = {"LDC", "ULDC", "LDCU", "QSPC"}


def assert_agreement(build, architecture, instructions, optional=()):
    counts, wrong = compare(build, architecture, instructions, optional)
    assert not wrong, "\n".join([f"{len(wrong)} disagreements, among them:", *wrong[:40]])
    return counts


def neighbours(build, architecture, instructions):
    """One instruction of each form that the decoder reads, with each bit changed in turn."""
    decoded = probe(build, "each", architecture, instructions)
    forms = {
        (instruction.bits & 0xFFF, instruction.bits >> 91 & 1): instruction.bits
        for instruction, (access, _, value) in zip(instructions, decoded, strict=True)
        if access or value is not None
    }
    # The others hold the operation, its predicate and its scheduling.
    positions = [*range(9, 12), *range(16, 92)]
    return [bits ^ 1 << position for bits in forms.values() for position in positions]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_corpus(build, tmp_path, architecture):
    instructions = disassemble(assemble(architecture, corpus(architecture), tmp_path))
    instructions = list({each.text: each for each in instructions}.values())
    counts = assert_agreement(build, architecture, instructions)

    # Nothing escaped the comparison, and the compiler kept what the corpus is there for.
    bracketed = {each.name for each in instructions if re.search(r"(?<![c\]])\[[UR]", each.text)}
    assert bracketed - NO_ACCESS <= set(SPACES)
    accesses = [access for access in map(expected_access, instructions) if access]
    assert counts["accesses"] > 700 and counts["values"] > 100
    assert sum(bool(each.written) for each in instructions) > 500
    assert {access.space for access in accesses} == set(SPACES.values())
    assert {access.size for access in accesses} == {
        1,
        2,
        4,
        8,
        16,
        32 if architecture >= 100 else 1,
    }
    assert {-0x800000, -96, 0, 96, 0x7FFFE0} <= {access.offset for access in accesses}

    # Other compilers and libraries use encodings that this one does not.
    if architecture in ONE_OF_EACH_FAMILY:
        candidates = neighbours(build, architecture, instructions)
        changed = disassemble_bits(architecture, candidates, tmp_path / "code.bin")
        # Of the matrix loads and stores, only the shapes of the corpus are known.
        assert assert_agreement(build, architecture, changed, {"LDSM", "STSM"})["accesses"] > 1000


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_address_is_rebuilt_from_parameters_and_indices(build, tmp_path, architecture):
    source = (Path(__file__).parent / "addresses.ptx").read_text()
    cubin = assemble(architecture, header(architecture) + source, tmp_path)
    array, skip = made_up("bank", 0), made_up("bank", 3)
    steps = reversed(list(zip(BLOCK_SIZE + GRID_SIZE, THREAD + BLOCK, strict=True)))
    index = functools.reduce(lambda total, step: total * step[0] + step[1], steps, skip)
    listing = nvdisasm("-hex", cubin).stdout
    address, _ = probe(build, "kernel", architecture, parse(listing))
    assert address == (array + 4 * index - 12) & WORD

    # The kernel's section of shared memory has the driver's part, if that comes first.
    section = listing.partition(".section\t.nv.shared.addresses")[2].partition("//---")[0]
    size = sum(map(int, re.findall(r"\.zero\s+(\d+)", section)))
    assert probe(build, "family", architecture) == [{"shared_start": size - 256}]


def test_only_the_tested_architectures_have_a_table(build):
    known = [number for number in range(50, 160) if probe(build, "family", number) != [None]]
    assert known == ARCHITECTURES
