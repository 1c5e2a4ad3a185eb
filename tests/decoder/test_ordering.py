"""What orders a kernel's threads, in the compiler's code for each architecture."""

import subprocess

import pytest
from decoder_corpus import header
from decoder_listing import assemble
from test_decoder import ONE_OF_EACH_FAMILY
from test_plain_access import KERNEL, POLL

KEEP = "red.global.add.u32 [%b], %r;"
UPDATE = "ld.global.u32 %s, [%a]; {} st.global.u32 [{}], %s;"

# The first architecture that has it, the code, and what holds of it.
CASES = [
    (75, f"st.shared.u32 [%t], %r; bar.sync 0; ld.shared.u32 %r, [%t+4]; {KEEP}", ""),
    (75, "red.shared.add.u32 [%t], %r;", ""),
    (75, f"atom.shared.add.u32 %r, [%t], %r; {KEEP}", "flags"),
    (75, POLL.format("", "%t"), "flags"),
    (75, f"ld.volatile.global.u32 %r, [%b]; {KEEP}", "flags"),
    (75, f"fence.sc.cta; {KEEP}", "flags"),
    (80, "mbarrier.arrive.shared.b64 %b, [%t];", "flags"),
    (90, "barrier.cluster.arrive.relaxed; barrier.cluster.wait;", "flags"),
    (75, f"shfl.sync.bfly.b32 %r, %r, 1, 31, -1; {KEEP}", "lanes"),
    (75, f"setp.eq.u32 %p, %r, 3; vote.sync.ballot.b32 %r, %p, -1; {KEEP}", "lanes"),
    (75, f"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r}}, [%t]; {KEEP}", "lanes"),
    (90, "griddepcontrol.launch_dependents;", "trigger"),
    (90, "griddepcontrol.wait;", ""),
    (75, UPDATE.format("add.u32 %s, %s, 1;", "%a"), "update"),
    (75, UPDATE.format("mad.lo.u32 %s, %r, 5, %s;", "%a"), "update"),
    (75, "ld.global.f32 %f, [%a]; add.f32 %f, %f, 2.0; st.global.f32 [%a], %f;", "update"),
    (75, UPDATE.format("add.u32 %s, %s, 1;", "%a+4"), ""),
    (75, UPDATE.format("add.u32 %s, %s, 1;", "%b"), ""),
    (75, UPDATE.format("or.b32 %s, %s, 1;", "%a"), ""),
    (75, UPDATE.format("setp.eq.u32 %p, %s, 0; add.u32 %s, %r, 1; @%p", "%a"), ""),
]


@pytest.mark.parametrize("architecture", ONE_OF_EACH_FAMILY)
def test_what_orders_threads(build, tmp_path, architecture):
    cases = [case[1:] for case in CASES if case[0] <= architecture]
    text = "".join(KERNEL.format(i, f".reg .f32 %f; {body}") for i, (body, _) in enumerate(cases))
    cubin = assemble(architecture, header(architecture) + text, tmp_path).read_bytes()
    for number, (body, words) in enumerate(cases):
        command = [build / "programs/ordering_probe", f"k{number}", str(architecture // 10)]
        found = subprocess.check_output(command, input=cubin).decode().split()
        assert found[:1] == words.split(), body  # a polling loop can have a vote too
