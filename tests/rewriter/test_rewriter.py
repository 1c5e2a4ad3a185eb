"""Checks the checked copies of kernels that are compiled here. It needs no GPU."""

import copy
import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "decoder"))

from decoder_corpus import atomics, copies, header, kernel, plain_accesses
from decoder_listing import assemble, nvdisasm, tool
from rewriter_check import Checker
from rewriter_code import GUARD, REUSE, Cubin, Defect, read_copies, require

ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
LAUNCHES = 3
# Of the decoder's corpus, each size and kind of access to global memory once.
FORMS = re.compile(
    r"(ld|st)(\.global)?\.(u8|b64|v4\.b32|v8\.b32) |ld\.global\.s16|st\.global\.(u16|L2)|cp\.|"
    r"(atom|red)\.global\.(add\.(u32|f64|v4\.f32|noftz\.f16)|cas\.b64|exch\.b128) |atom\.add\.f32"
)


@functools.cache
def compile_to_ptx(name, architecture):
    with tempfile.NamedTemporaryFile("r", suffix=".ptx") as file:
        source = Path(__file__).with_name(name)
        command = [tool("nvcc"), f"-arch=compute_{architecture}", "-ptx", source, "-o", file.name]
        subprocess.run(command, check=True)
        text = Path(file.name).read_text()
    return text.partition(".address_size 64")[2]


@pytest.fixture(scope="module")
def hard_kernels():
    return compile_to_ptx("kernels.cu", 75)


def check(build, architecture, text, folder, **rest):
    path = assemble(architecture, header(architecture) + text, folder)
    checker = Checker(build / "programs/rewriter_probe", LAUNCHES, checks_shared=True, **rest)
    module = Cubin(path.read_bytes())
    kernels = checker.check_module(path, module, module.kernels(), folder)
    return checker, {each.name: each for each in kernels}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_copies_do_what_their_kernels_do(build, tmp_path, hard_kernels, architecture):
    accesses = [
        kernel(number, text)
        for number, (first, text) in enumerate([*plain_accesses(), *atomics(), *copies()])
        if first <= architecture and FORMS.match(text)
    ]
    text = hard_kernels + compile_to_ptx("lone_accesses.cu", 90 if architecture >= 90 else 75)
    checker, kernels = check(build, architecture, text + "".join(accesses), tmp_path)
    if defects := checker.all_defects():
        pytest.fail("\n".join(defects[:10]), pytrace=False)

    # Nothing escaped, and the compiler kept what the kernels are there for.
    counts = checker.counts
    assert len(kernels) == text.count(".entry") + len(accesses), counts
    assert counts["bad accesses judged"] > 500
    assert counts["checks that borrow a predicate"] > counts["checks that spill"] > 0
    assert kernels["picks"].facts.has_ends == (architecture == 90)
    assert counts["bad shared accesses judged"] > 10
    if architecture >= 90:
        assert min(counts["bad ranges judged"], counts["bad boxes judged"]) > 10
    for name, each in kernels.items():
        forms = [one.form for one in each.original if one.form.is_access]
        adds_uniform = any(re.search(r"(?<!desc)\[(R\S+\+)?UR", form.text) for form in forms)
        assert not each.facts.gap or name == "by_columns" or adds_uniform, name


@pytest.mark.parametrize("architecture", [80, 90, 120])
def test_copies_hold_accesses_to_views(build, tmp_path, hard_kernels, architecture):
    checker, _ = check(build, architecture, hard_kernels, tmp_path, checks_views=True)
    if defects := checker.all_defects():
        pytest.fail("\n".join(defects[:10]), pytrace=False)
    assert checker.counts["accesses outside views judged"] > 30, checker.counts


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_copies_see_unwritten_words_and_leave_footprints(
    build, tmp_path, hard_kernels, architecture
):
    text = hard_kernels + compile_to_ptx("lone_accesses.cu", 90 if architecture >= 90 else 75)
    checker, _ = check(build, architecture, text, tmp_path, watches=True)
    if defects := checker.all_defects():
        pytest.fail("\n".join(defects[:10]), pytrace=False)
    counts = checker.counts
    assert min(counts["unwritten loads judged"], counts["footprints left"]) > 10, counts
    assert counts["blocks filled"], counts


def test_a_tensor_store_writes_elsewhere_than_its_descriptor(build, tmp_path):
    stores = {
        "tensor": "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [a, {r}], [r]",
        "bytes": "cp.async.bulk.global.shared::cta.bulk_group [a], [r], 16",
    }
    text = "".join(
        f".entry {name}(.param .u64 p, .param .u32 q) {{ .reg .b64 a; .reg .b32 r;"
        f" ld.param.u64 a, [p]; ld.param.u32 r, [q]; {store}; ret; }}\n"
        for name, store in stores.items()
    )
    _, kernels = check(build, 90, text, tmp_path)
    assert [kernels[name].facts.writes_elsewhere for name in stores] == [1, 0]


def test_a_pointer_gets_bounds_behind_many_words_that_lead_to_no_address(build, tmp_path):
    sums = "".join(f"ld.param.u64 b, [p+{8 * i}]; mad.lo.u64 s, s, s, b; " for i in range(80))
    text = (
        ".entry crowded(.param .align 8 .b8 p[648]) { .reg .b64 a, b, s; .reg .pred q;"
        f" mov.u64 s, %clock64; {sums} setp.eq.u64 q, s, 0; @q ret;"
        " ld.param.u64 a, [p+640]; st.global.u64 [a], s; ret; }\n"
    )
    _, kernels = check(build, 90, text, tmp_path)
    facts = kernels["crowded"].facts
    assert (facts.guesses, facts.writes_elsewhere) == ([[0, 8]], 0)


@pytest.mark.parametrize("architecture", [90, 120])
def test_a_store_shows_what_numbers_its_pointer_is_for(build, tmp_path, architecture):
    types = ["none", "f64", "f32", "f16", "bf16", "e5m2", "e4m3"]  # as in kernels/scan.h
    makers = [
        ("f64", "div.rn.f64 d, d, 3.0", "b64 [a], d"),
        ("f32", "div.rn.f32 f, f, 3.0", "b32 [a], f"),
        ("f32", "sqrt.approx.f32 f, f", "b32 [a], f"),
        ("f16", "cvt.rn.f16.f32 h, f", "b16 [a], h"),
        ("f16", "mul.f16 h, h, h", "b16 [a], h"),
        ("bf16", "cvt.rn.bf16.f32 h, f", "b16 [a], h"),
        ("bf16", "mul.bf16 h, h, h", "b16 [a], h"),
        ("e5m2", "cvt.rn.satfinite.e5m2x2.f32 h, f, f", "b16 [a], h"),
        ("e4m3", "cvt.rn.satfinite.e4m3x2.f32 h, f, f", "b16 [a], h"),
        ("none", "mov.b32 f, 77777", "b32 [a], f"),
        ("none", "cvt.rzi.s32.f32 f, f", "b32 [a], f"),
        ("none", "mul.f32 f, f, f; st.global.b32 [a+64], f; add.s32 f, f, 9", "b32 [a], f"),
    ]
    text = "".join(
        f".entry k{n}(.param .u64 p, .param .u64 q) {{ .reg .b64 a, b, d; .reg .b32 f; .reg .b16 h;"
        " ld.param.u64 a, [p]; ld.param.u64 b, [q]; ld.global.b64 d, [b]; ld.global.b32 f, [b+8];"
        f" ld.global.b16 h, [b+16]; {making}; st.global.{store}; ret; }}\n"
        for n, (_, making, store) in enumerate(makers)
    )
    _, kernels = check(build, architecture, text, tmp_path)
    found = [types[dict(kernels[f"k{n}"].facts.pointees)[0]] for n in range(len(makers))]
    assert found == [wanted for wanted, _, _ in makers]


@pytest.mark.parametrize(
    ("architecture", "access"),
    [
        (90, "multimem.ld_reduce.relaxed.sys.global.add.u32 {v32}, {a}"),
        (120, "multimem.ld_reduce.relaxed.sys.global.add.f32 {v32}, {a}"),
        (100, "st.async.release.gpu.global.u32 {a}, {v32}"),
        (100, "red.async.release.gpu.global.add.u32 {a}, {v32}"),
    ],
)
def test_a_copy_admits_what_it_does_not_check(build, tmp_path, architecture, access):
    _, kernels = check(build, architecture, kernel(0, access), tmp_path)
    assert re.search("several devices|asynchronous stores", kernels["access_0"].facts.gap or "")


@pytest.mark.parametrize("architecture", ["90a", "100a"])
def test_the_compiler_lays_out_descriptors_as_we_do(tmp_path, architecture):
    """Each kernel replaces one field. It shows by where the kernel stores, and what. A
    small number may show as the half-precision one with its bits."""
    fields = {
        "global_address.global.b1024.b64 [a], 64": (0, ""),
        "rank.global.b1024.b32 [a], 3": (8, "0x30,"),
        "interleave_layout.global.b1024.b32 [a], 2": (8, "0x1000,"),
        "global_stride.global.b1024.b64 [a], 1, 0x770": (16, "0x77 |7.09295"),
        "global_dim.global.b1024.b32 [a], 4, 0x7800": (48, "0x77ff|32752"),
        "element_stride.global.b1024.b32 [a], 4, 8": (52, "0x7000,"),
        "box_dim.global.b1024.b32 [a], 0, 0x78": (52, "0x77000000"),
        "box_dim.global.b1024.b32 [a], 2, 0x78": (56, "0x7700,"),
        **{f"elemtype.global.b1024.b32 [a], {n}": (8, f"{n << 7:#x},") for n in range(1, 11)},
        "elemtype.global.b1024.b32 [a], 11": (8, "0x380,"),  # tf32 is stored as f32
    }
    text = "".join(
        f".entry k{n}(.param .u64 p) {{ .reg .u64 a; ld.param.u64 a, [p];"
        f" tensormap.replace.tile.{field}; ret; }}\n"
        for n, field in enumerate(fields)
    )
    listing = nvdisasm("-c", assemble(architecture, header(architecture) + text, tmp_path)).stdout
    for n, (offset, value) in enumerate(fields.values()):
        code = listing.partition(f".text.k{n}:")[2].partition("EXIT")[0]
        assert re.search(rf"STG.*\.64{re.escape(f'+{offset:#x}') * bool(offset)}\]", code), code
        assert re.search(value, code), code


@pytest.fixture(scope="module")
def sound(build, tmp_path_factory, hard_kernels):
    return check(build, 90, hard_kernels, tmp_path_factory.mktemp("sound"))


def with_bits(first, count, value):
    return lambda bits: bits & ~((1 << count) - 1 << first) | value << first


def as_nothing(bits):
    return bits >> 105 << 105 | 0x7918


def is_added(pattern):
    return lambda each: not each.origin and re.search(pattern, each.form.text)


def is_displaced(each):
    return each.origin and each.origin.index != each.index and each.form.is_access


def is_diverted(each):
    return not each.origin and each.index and each.form.text == "BRA there"


# The kernel, which of its copy's instructions are damaged and how, and what the checker says.
FAULTS = {
    "changed original": (
        "stencil",
        lambda each: each.form.name == "EXIT",
        lambda bits: bits ^ GUARD,
        "it changed",
    ),
    "lost access": ("stencil", is_displaced, as_nothing, "wrong place|is due"),
    "kept operands": (
        "stencil",
        is_added("ISETP"),
        lambda bits: bits | REUSE & -REUSE,
        "keeps operands",
    ),
    "live predicate": ("borrows", is_added("R2P"), as_nothing, r"P\d is (live|not the kernel's)"),
    "live register": ("spills", is_added("LDL R"), as_nothing, r"R\d+ is (live|not the kernel's)"),
    "kernel's stack": ("spills", is_added(r"(STL|LDL R\d+,) \["), with_bits(40, 24, 0), "no room"),
    "kernel's uniform": ("chase", is_added("UMOV.*0x"), with_bits(16, 8, 4), "is the kernel's"),
    "no wait for a load": ("chase", is_diverted, with_bits(116, 6, 0), "still to be .* written"),
    "no wait for a spill": (
        "stencil",
        is_added("STL"),
        with_bits(113, 3, 5),
        "still to be .* read",
    ),
    "short stall": ("stencil", is_added("ISETP"), with_bits(105, 4, 3), "cycles of"),
    "no upper bound": (
        "stencil",
        is_added(r"ISETP.GT.*(c\[|UR)"),
        with_bits(76, 3, 0o1),
        "are to go|no record",
    ),
    "no alignment": (
        "stencil",
        is_added(r"LOP3.LUT P\d, RZ, R\d+, 0x3,"),
        with_bits(32, 32, 0),
        "are to go|no record",
    ),
    "no zeros": (
        "stencil",
        is_added(r"SEL (R\d+), \1, RZ"),
        as_nothing,
        r"is not \[|are to go|records",
    ),
    "no instruction": (
        "stencil",
        is_added("NOP"),
        with_bits(0, 12, 0xFFF),
        "(?i)unrecognized|illegal",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_checker_finds_a_planted_fault(sound, tmp_path, fault):
    name, is_chosen, damage, complaint = FAULTS[fault]
    checker, kernels = sound
    damaged = copy.copy(kernels[name])
    damaged.words = [damage(each.bits) if is_chosen(each) else each.bits for each in damaged.copy]
    assert damaged.words != kernels[name].words
    own = Checker(checker.probe, 10 * LAUNCHES)
    own.distances[90].compiled = checker.distances[90].compiled
    with pytest.raises(Defect, match=complaint):
        read_copies([damaged], tmp_path)
        own.slow = checker.slow
        own.check_kernel(damaged)
        require(not own.all_defects(), "\n".join(own.all_defects()))


def test_the_checker_finds_an_access_with_no_check(sound, tmp_path):
    checker, kernels = sound
    damaged = copy.copy(kernels["chase"])
    at = next(filter(is_diverted, damaged.copy)).index
    damaged.words = [*damaged.words[:at], damaged.original[at].bits, *damaged.words[at + 1 :]]
    read_copies([damaged], tmp_path)
    with pytest.raises(Defect, match="it is not checked"):
        Checker(checker.probe, LAUNCHES).check_kernel(damaged)
