"""Which accesses --checks=races may accuse, in the compiler's code for each architecture."""

import re
import subprocess

import pytest
from decoder_corpus import header
from decoder_listing import assemble, nvdisasm, parse
from test_decoder import ONE_OF_EACH_FAMILY

KERNEL = """
.visible .entry k{}(.param .u64 p) {{
    .shared .align 16 .u32 tile[1024];
    .reg .u64 %a, %b; .reg .u32 %r, %s, %t, %u; .reg .pred %p;
    ld.param.u64 %a, [p]; mov.u32 %r, %tid.x; mov.u32 %t, tile; mad.lo.u32 %t, %r, 16, %t;
    mad.wide.u32 %b, %r, 16, %a;
    {}
    ret;
}}"""
KERNEL_LABEL = re.compile(r"^\.text\.(k\d+):$", re.MULTILINE)
KEEP = "red.global.add.u32 [%a], %r;"
POLL = "L: {} ld.volatile.shared.u32 %r, [{}]; setp.eq.u32 %p, %r, 0; @%p bra L;"
LOOP = 'L: .pragma "nounroll"; {} setp.ne.u32 %p, %r, 0; @%p bra L;'
PLAIN_LOADS = ["ld", "ld.global", "ld.global.nc", "ld.global.cs", "ld.global.lu"]
STRONG_LOADS = ["ld.volatile", "ld.volatile.global", "ld.relaxed.cta", "ld.acquire.gpu.global"]
STRONG_STORES = ["st.volatile", "st.volatile.global", "st.release.sys.global"]
EXCHANGES = ["exch.b32", "global.exch.b32"]
STORES = 2  # not plain, and no read for --checks=init

# The code, the instructions that it is about, and whether they are plain.
CASES = [
    *((f"{load}.u32 %r, [%b]; {KEEP}", "LD LDG", True) for load in PLAIN_LOADS),
    *((f"{load}.u32 %r, [%b]; {KEEP}", "LD LDG", False) for load in STRONG_LOADS),
    *((f"{store}.u32 [%b], %r;", "ST STG", True) for store in ["st", "st.global"]),
    *((f"{store}.u32 [%b], %r;", "ST STG", False) for store in STRONG_STORES),
    (f"ld.global.u32 %r, [%b]; atom.global.cas.b32 %r, [%b], %r, 1; {KEEP}", "LDG", False),
    (f"ld.global.u32 %r, [%b]; atom.shared.cas.b32 %r, [%t], %r, 1; {KEEP}", "LDG", True),
    (f"ld.shared.u32 %r, [%t]; {KEEP}", "LDS", True),
    ("st.shared.u32 [%t], %r;", "STS", True),
    ("red.shared.add.f32 [%t], 1.0;", "LDS", False),
    (POLL.format("", "tile"), "LDS", False),
    (POLL.format("", "%t"), "LDS", False),
    (POLL.format("nanosleep.u32 100;", "%t"), "LDS", False),
    (POLL.format("bar.sync 0;", "%t"), "LDS", True),
    (
        LOOP.format(
            "ld.shared.u32 %s, [%t]; add.u32 %t, %t, 4; add.u32 %u, %u, %s; sub.u32 %r, %r, 1;"
        )
        + "st.global.u32 [%b], %u;",
        "LDS",
        True,
    ),
    (LOOP.format("ld.shared.u32 %r, [%t]; st.shared.u32 [%r], %t;"), "LDS", True),
    *((f"atom.{exchange} %s, [%b], %r;", "ATOM ATOMG", STORES) for exchange in EXCHANGES),
    *((f"atom.{exchange} %r, [%b], %r; {KEEP}", "ATOM ATOMG", False) for exchange in EXCHANGES),
    ("atom.shared.exch.b32 %s, [%t], %r;", "ATOMS", STORES),
    ("atom.shared.xor.b32 %s, [%t], %r;", "ATOMS", False),
    ("atom.global.cas.b32 %s, [%b], %r, 1;", "ATOMG", False),
]


@pytest.fixture
def verdicts(build, tmp_path):
    """For each case, the verdicts on its instructions. The disassembler takes long to start, so
    the cases share a module."""

    def run(architecture, cases):
        kernels = "".join(KERNEL.format(i, body) for i, (body, *_) in enumerate(cases))
        cubin = assemble(architecture, header(architecture) + kernels, tmp_path)
        parts = KERNEL_LABEL.split(nvdisasm("--print-code", "-hex", cubin).stdout)
        listings = dict(zip(parts[1::2], parts[2::2], strict=True))
        for number, (_, names, *_) in enumerate(cases):
            kernel, space = f"k{number}", "shared" if names in ("LDS", "STS") else "global"
            command = [
                build / "programs/plain_access_probe",
                kernel,
                str(architecture // 10),
                space,
            ]
            lines = subprocess.check_output(command, input=cubin.read_bytes()).split()
            pairs = zip(parse(listings[kernel]), lines, strict=False)  # a listing omits the padding
            yield {int(line) for each, line in pairs if each.name in names.split()}

    return run


@pytest.mark.parametrize("architecture", ONE_OF_EACH_FAMILY)
def test_loads_and_stores(verdicts, architecture):
    found = zip(CASES, verdicts(architecture, CASES), strict=True)
    wrong = [body for (body, _, plain), verdict in found if verdict != {plain}]
    assert wrong == []


@pytest.mark.parametrize("architecture", [90, 100, 120])
@pytest.mark.parametrize(
    ("copy", "name"),
    [
        ("cp.async.ca.shared.global [%t], [%b], 4;", "LDGSTS"),
        ("cp.async.cg.shared.global [%t], [%b], 16;", "LDGSTS"),
        ("cp.async.bulk.global.shared::cta.bulk_group [%a], [tile], 64;", "UBLKCP"),
        (
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [tile], [%a], 64, [tile+64];",
            "UBLKCP",
        ),
        ("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%a], [tile], 64;", "UBLKRED"),
    ],
)
def test_copies_are_plain(verdicts, architecture, copy, name):
    assert list(verdicts(architecture, [(copy, name)])) == [{True}]
