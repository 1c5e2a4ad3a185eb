"""Real frameworks on a real GPU: bugs are found, and their twins and correct jobs left alone."""

import json
import math
import re
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from framework_runs import MODES, PROGRAMS, Program
from program_checks import check_length

pytestmark = pytest.mark.gpu

NEEDS = {
    "torch": ("torch",),
    "triton": ("torch", "triton"),
    "pool": ("torch", "triton"),
    "check": ("torch", "triton"),
    "nan": ("torch", "cupy"),
    "serving": ("torch", "triton"),
    "cause": ("torch", "triton"),
    "cache": ("torch", "triton"),
    "view": ("torch", "triton", "cupy"),
    "cupy": ("cupy",),
    "jax": ("jax", "jax_plugins", "cupy"),
    "rmm": ("rmm", "cupy"),
    "numba": ("numba_cuda",),
    "pycuda": ("pycuda",),
    "tvm": ("torch", "tvm_ffi", "tvm_kernels"),
    "deepbind": (),
}


def cases(framework, names, needs=(), **rest):
    return Program(f"{framework}_cases", tuple(names.split()), NEEDS[framework] + needs, **rest)


def overrun(kernel, size, offset, access="write"):
    return {"kind": "out-of-bounds", "access": access, "offset": offset}, kernel, size


# Each line is one process, and the slowest come first.
CORRECT = [
    cases("pool", "max_autotune"),
    cases("pool", "symmetric_pool reduce_overhead branching_graphs"),
    cases("serving", "block_id_past_the_cache graph_holds_replaced_buffer"),
    cases("pool", "statistics_and_history mem_pool pluggable_pool symmetric_memory ipc_handles"),
    cases("pool", "shared_tensor fifty_batch_sizes fsdp2 timed_span read_before_in_a_loop"),
    cases("torch", "compile_default compile_reduce_overhead", ("triton",)),
    cases("torch", "hugging_face_generate", ("transformers",)),
    cases("torch", "resnet50 transformer", ("torchvision",)),
    cases("torch", "ddp", torchrun=True),
    cases("torch", "fsdp2 narrow_atomics share_through_queue"),
    cases("torch", "fft_in_threads"),
    cases("torch", "linalg fft sparse memory_statistics out_of_memory memory_history"),
    cases(
        "torch",
        "dataloader_workers side_stream cuda_graph graphs_sharing_a_pool profiler "
        "graphed_callables",
    ),
    cases(
        "triton",
        "wrong_mask_write wrong_mask_read index_minus_one stale_data_ptr custom_backward "
        "profile_then_fault tensor_made_in_graph unmasked_copy",
    ),
    cases(
        "check",
        "unwritten_sum unwritten_operand no_wait_stream no_record_stream prefetching_loader "
        "programs_store_to_one_place spare_threads_in_place length_changes_under_its_readers "
        "padding_rows grouped_tail unwritten_cache_rows",
    ),
    cases(
        "nan",
        "half_overflow through_every_width only_tokens_are_fetched masks_and_integers in_cupy",
        options=("--checks=nan",),
    ),
    cases("cause", "unknown_token bad_label bad_block_id"),
    cases("cache", "staging_reuse offloading freed_block freed_block_in_graph"),
    cases("cache", "workspace_made_in_capture result_of_other_graph"),
    cases("cache", "result_read_too_soon", options=("--checks=streams",)),
    cases(
        "view",
        "rope_slice into_the_next_view view_in_graph custom_operator bases compiled_views",
        options=("--checks=views",),
    ),
    cases("jax", "jitted_training foreign_kernel"),
    cases("cupy", "raw_kernel array_outlives_stream out_of_memory stream_capture"),
    cases("cupy", "pool_limit graph_for_each_size"),
    cases("rmm", "cuda_resource async_resource exportable_resource"),
    cases("numba", "no_bounds_check"),
    cases("pycuda", "over_index"),
    cases("tvm", "loop_too_long"),
    cases("deepbind", "deepbind_library"),
]

EVERY_ACCESS = ("thorough", "checks")

OUTSIDE_VIEW = {"kind": "out-of-bounds", "side": "inside"}
MARKED = {"kind": "use-after-free", "access": "read"}

BUGS = {
    ("check", "unwritten_sum"): ({"kind": "uninitialized"}, "split_sum", 256),
    ("check", "unwritten_operand"): ({"kind": "uninitialized"}, "elementwise", 4004),
    ("check", "grouped_tail"): ({"kind": "uninitialized"}, "elementwise", 256 * 128 * 2),
    ("check", "unwritten_cache_rows"): ({"kind": "uninitialized"}, "", 512 * 64 * 2),
    ("nan", "in_cupy"): ({"kind": "nan", "offset": 68}, "divide", 1200),
    ("nan", "half_overflow"): ({"kind": "nan"}, "Div", 4 * 384 * 2),
    ("nan", "through_every_width"): ({"kind": "nan"}, "sqrt", 64 * 64 * 8),
    ("nan", "only_tokens_are_fetched"): ({"kind": "nan"}, "Div", 8 * 256 * 2),
    ("check", "programs_store_to_one_place"): (
        {"kind": "data-race", "access": "write"},
        "note_maximum",
        4,
    ),
    ("check", "length_changes_under_its_readers"): (
        {"kind": "data-race", "access": "read"},
        "append_row",
        256,
    ),
    ("check", "padding_rows"): ({"kind": "data-race", "access": "write"}, "index", 32768),
    ("check", "no_wait_stream"): (
        {"kind": "stream-race", "access": "read"},
        "elementwise",
        4 << 22,
    ),
    ("check", "no_record_stream"): (
        {"kind": "stream-race", "access": "write"},
        "elementwise",
        4 << 22,
    ),
    ("cache", "freed_block"): (MARKED, "read_keys", 2 * 2000 * 256 * 4),
    ("cache", "freed_block_in_graph"): (MARKED, "read_keys", 2 * 2000 * 256 * 4),
    ("cache", "workspace_made_in_capture"): (MARKED, "elementwise", 4096),
    ("cache", "result_of_other_graph"): (MARKED, "elementwise", 4096),
    ("view", "rope_slice"): (OUTSIDE_VIEW, "negate", 32 * 8 * 192 * 4),
    ("view", "into_the_next_view"): (OUTSIDE_VIEW, "double_both", 4 * 640 * 4),
    ("view", "view_in_graph"): (OUTSIDE_VIEW, "double_both", 4 * 640 * 4),
    ("view", "custom_operator"): (OUTSIDE_VIEW, "clear", 1600),
    ("triton", "wrong_mask_write"): overrun("twice", 4004, 4004),
    ("triton", "wrong_mask_read"): overrun("twice", 4096, 4096, "read"),
    ("triton", "unmasked_copy"): overrun("copy", 4000, 4000),
    ("triton", "index_minus_one"): overrun("scatter", 400, -4),
    ("triton", "stale_data_ptr"): ({"kind": "use-after-free", "access": "read"}, "peek", 4000),
    ("triton", "custom_backward"): overrun("twice", 4004, 4004),
    ("triton", "tensor_made_in_graph"): overrun("twice", 4004, 4004),
    ("triton", "profile_then_fault"): overrun("twice", 4096, 4096, "read"),
    ("pool", "mem_pool"): overrun("fill", 4004, 4004),
    ("pool", "pluggable_pool"): overrun("fill", 4004, 4004),
    ("pool", "symmetric_memory"): overrun("fill", 4004, 4004),
    ("pool", "symmetric_pool"): overrun("fill", 4004, 4004),
    ("pool", "fifty_batch_sizes"): overrun("fill", 4004, 4004),
    ("pool", "ipc_handles"): overrun("fill", 4004, 4004),
    ("pool", "statistics_and_history"): overrun("fill", 4004, 4004),
    ("pool", "fsdp2"): overrun("fill", 4004, 4004),
    ("pool", "timed_span"): overrun("fill_counted", 4004, 4004),
    ("pool", "read_before_in_a_loop"): overrun("peek", 4004, -4, "read"),
    ("cupy", "raw_kernel"): overrun("fill", 4, 4),
    ("rmm", "cuda_resource"): overrun("fill", 252, 252),
    ("rmm", "async_resource"): overrun("fill", 252, 252),
    ("rmm", "exportable_resource"): overrun("fill", 252, 252),
    ("numba", "no_bounds_check"): overrun("fill", 4004, 4004),
    ("jax", "foreign_kernel"): overrun("fill", 4004, 4004),
    ("pycuda", "over_index"): overrun("fill", 4004, 4004),
    ("tvm", "loop_too_long"): overrun("fill_kernel", 4004, 4004),
    ("deepbind", "deepbind_library"): overrun("shift", 4096, 4096, "read"),
}


WORDS = {
    "rope_slice": ["is outside part, a float32 view of shape (32, 8, 64)", "that place is q["],
    "into_the_next_view": [", 384] is outside q, ", "that place is k["],
    "view_in_graph": [", 128] is outside k, ", "that place is v["],
    "custom_operator": ["row[100] is outside row, ", "that place is table[2, 0]"],
    "freed_block": ["that place is cache[1, 77, ", 'buffer "KV cache"'],
    "padding_rows": ["65 elements of slots are 0, so their threads meet at cache[0]"],
    "unwritten_sum": ["that place is totals[", ">>>(rows, totals)"],
    "grouped_tail": ["[192:256, :]", "the rest was last written by", "grouped_mm"],
    "unwritten_cache_rows": ["[100:512, :]"],
    "half_overflow": ["1 element, [2, 7]", "an infinity, made by", "in half_overflow"],
    "through_every_width": ["1 element, [3, 5], of a float64"],
    "only_tokens_are_fetched": ["taken to the host by gpuguard.check"],
}


def bug(framework, name, *arguments, label=""):
    checks = {"check": "init,streams", "view": "views", "nan": "nan"}.get(framework)
    checks = "all" if BUGS[framework, name][0]["kind"] == "data-race" else checks
    options = {"options": (f"--checks={checks}",)} if checks else {}
    program = cases(framework, name, arguments=("--bug", *arguments), **options)
    return pytest.param(program, BUGS[framework, name], id=f"{framework}-{name}{label}")


def failing(framework, name, **rest):
    return pytest.param(cases(framework, name, arguments=("--bug",), **rest), id=name)


def check(condition, problem, outcome):
    if not condition:
        pytest.fail(f"{problem}\n{outcome.describe(40)}", pytrace=False)


def result_of(outcome, case):
    line = outcome.case(case)
    check("error" not in line, line.get("error"), outcome)
    return line["result"]


def is_from_fake_group(finding):
    """A fake process group writes no results, so --checks=init is right to find them unwritten."""
    return finding["kind"] == "uninitialized" and finding["test"] == "fsdp2"


def skip_if_profiling(case, setup):
    if "profile" in case and setup[0] in EVERY_ACCESS:
        pytest.skip("CUPTI and the Sanitizer API exclude each other")


def marked_lines(program):
    """The file of a bug, and the line of each one-word comment in its function."""
    native = program.module == "deepbind_cases"
    path = PROGRAMS / ("deepbind.cu" if native else program.module + ".py")
    lines = path.read_text().splitlines()
    first = next(i for i, line in enumerate(lines) if f" {program.cases[0]}(" in line)
    marks = {}
    for number, line in enumerate(lines[first + 1 :], first + 2):
        if line.startswith("def "):
            break
        if match := re.search(r" (?:#|//) (\w+)$", line):
            marks[match[1]] = number
    return path.name, marks


def places(stack, language):
    frames = [frame for frame in stack or [] if frame["language"] == language and frame["file"]]
    return [(frame["file"].rpartition("/")[2], frame["line"]) for frame in frames]


@pytest.mark.parametrize(
    ("program", "case"),
    [
        pytest.param(program, case, id=f"{program.module.removesuffix('_cases')}-{case}")
        for program in CORRECT
        for case in program.cases
    ],
)
def test_correct_program_is_left_alone(program, case, setup, guarded, plain):
    skip_if_profiling(case, setup)
    # These threads can meet a race of cuFFT's own in a plain run.
    expected = [25] * 4 if case == "fft_in_threads" else result_of(plain, case)
    result = result_of(guarded, case)
    check(result == pytest.approx(expected, rel=1e-4), f"{result} should be {expected}", guarded)
    # The last case also answers for the process as a whole.
    last = case == program.cases[-1]
    findings = [f for f in guarded.findings if f["test"] == case or (last and not f["test"])]
    findings = [f for f in findings if not is_from_fake_group(f)]
    check(not findings, f"false finding: {[f['summary'] for f in findings]}", guarded)
    if last:
        check(guarded.status == (86 if guarded.findings else 0), "wrong exit status", guarded)
        coverage = [report["coverage"] for report in guarded.reports]
        check(any(c["guarded"] and c["launches"] for c in coverage), "saw nothing", guarded)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        *(bug(*key) for key in BUGS),
        bug(
            "triton",
            "wrong_mask_write",
            "--setenv=PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
            label="-expandable_segments",
        ),
    ],
)
def test_bug_is_reported(program, expected, setup, guarded):
    skip_if_profiling(program.cases[0], setup)
    fields, kernel, size = expected
    findings = [f for f in guarded.findings if not is_from_fake_group(f)]
    if program.cases[0] in ("unmasked_copy", "rope_slice"):
        findings = [f for f in findings if f["access"] != "read"]  # its load is a bug as well
    if program.cases == ("into_the_next_view",) and setup[0] in EVERY_ACCESS:
        pytest.xfail("the patches of --thorough do not know which view an address came from")
    check(len(findings) == 1, f"{len(findings)} findings, not 1", guarded)
    [finding] = findings
    allocation, launch = finding["allocation"] or {}, finding["kernel"] or {}
    found = {name: finding[name] for name in fields}
    check(found == fields, f"{found} should be {fields}", guarded)
    check(kernel in launch.get("name", ""), f"the kernel should be {kernel}", guarded)
    check(allocation.get("size") == size, f"the size should be {size}", guarded)

    stacks = {
        "made": allocation["stack"],
        "freed": allocation["free_stack"],
        "marked": finding["mark_stack"],
        "temporary": finding["temporary_stack"],
        "replayed": finding["replay_stack"],
        "launched": finding["stack"],
        "waiting": finding["stack"],
        "other": (finding["other"] or {}).get("stack"),
        "captured": (launch["graph"] or {}).get("capture_stack"),
    }
    file, marks = marked_lines(program)
    assert "launched" in marks
    assert "made" in marks or finding["kind"] == "nan"
    language = "python" if file.endswith(".py") else "native"
    for mark, line in marks.items():
        frames = places(stacks[mark], language)
        # The user's own line comes first.
        eligible = frames[:1] if language == "python" and mark != "waiting" else frames
        check((file, line) in eligible, f"{mark} at {file}:{line}, not {frames[:4]}", guarded)
        check(f"{file}:{line}" in guarded.stderr, f"the text lacks {file}:{line}", guarded)

    for part in WORDS.get(program.cases[0], ()):
        check(part in guarded.stderr, f"the text lacks: {part}", guarded)
    check(not list(check_length(guarded.stderr)), "the report is too long", guarded)
    check(guarded.status == 86, "wrong exit status", guarded)
    if started := re.search(r"faulting at (\S+)", guarded.stdout):
        check(guarded.ended - float(started[1]) < 10, "the exit was slow", guarded)


@pytest.mark.parametrize("program", [failing("cache", "staging_reuse")])
def test_refilled_staging_buffer_is_reported(program, setup, guarded):
    kinds = [(finding["kind"], finding["offset"]) for finding in guarded.findings]
    check(kinds == [("stream-race", 0)] and guarded.status == 86, f"found {kinds}", guarded)
    file, marks = marked_lines(program)
    frames = places(guarded.findings[0]["stack"], "python")
    check(frames[:1] == [(file, marks["copied"])], f"the copy is not at {frames[:1]}", guarded)


@pytest.mark.parametrize(
    "program", [failing("cache", "result_read_too_soon", options=("--checks=streams",))]
)
def test_early_read_of_a_target_is_reported(program, setup, guarded):
    kinds = [finding["kind"] for finding in guarded.findings]
    check(kinds == ["stream-race"] and guarded.status == 86, f"found {kinds}", guarded)
    file, marks = marked_lines(program)
    [finding] = guarded.findings
    found = [places(stack, "python")[0] for stack in (finding["stack"], finding["other"]["stack"])]
    check(found == [(file, marks["copied"]), (file, marks["used"])], f"it names {found}", guarded)


OVERRUN = {"kind": "out-of-bounds", "access": "write"}
SPREAD_OUT = {
    ("pool", "max_autotune"): (OVERRUN, "fill_counted", 4004),
    ("pool", "reduce_overhead"): (OVERRUN, "fill_counted", 4004),
    ("pool", "shared_tensor"): (OVERRUN, "fill", 4096),
    ("serving", "block_id_past_the_cache"): (OVERRUN, "append_token", 512 * 16 * 256 * 2),
    ("serving", "graph_holds_replaced_buffer"): (
        {"kind": "use-after-free", "access": "read"},
        "append_token",
        240,
    ),
}


@pytest.mark.parametrize(
    ("program", "expected"),
    [pytest.param(*failing(*key).values, value, id=key[1]) for key, value in SPREAD_OUT.items()],
)
def test_bug_that_spans_functions_is_reported(program, expected, setup, guarded):
    fields, findings = expected[0], guarded.findings
    check(findings, "no finding", guarded)
    # Other kernels may follow the same bad index.
    finding = min(findings, key=lambda f: (f["kernel"] or {}).get("name") != expected[1])
    launch = finding["kernel"] or {}
    found = (
        {name: finding[name] for name in fields},
        launch.get("name"),
        finding["allocation"]["size"],
    )
    check(found == expected, f"{found} should be {expected}", guarded)
    in_graph = program.cases != ("shared_tensor",)
    check(bool(launch["graph"]) == in_graph, "wrong kind of launch", guarded)
    check(guarded.status == 86, "wrong exit status", guarded)


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["alone", "xdist"])
def test_suite_outlives_its_faults(workers, setup, build, tmp_path):
    if missing := cases("pool", "", needs=("xdist",) * bool(workers)).missing():
        pytest.skip(f"not installed: {', '.join(missing)}")
    if setup[1] != "run":
        pytest.skip("needs the run's one report")
    pytest_command = [sys.executable, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider"]
    pytest_command += [*workers, "--junitxml=tests.xml", PROGRAMS / "twenty_tests.py"]
    command = [build / "bin/gpuguard", "run", MODES[setup[0]], "--json=out.json", "--"]
    done = subprocess.run(
        command + pytest_command, cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 86, done.stdout + done.stderr
    assert " 3 failed, 17 passed" in done.stdout
    guilty = ["test_kernel[12]", "test_kernel[3]", "test_kernel[7]"]
    tests = list(ElementTree.parse(tmp_path / "tests.xml").iter("testcase"))
    assert len(tests) == 20
    assert sorted(t.get("name") for t in tests if t.find("failure") is not None) == guilty
    findings = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert sorted(re.search(r"test_kernel\S+", f["test"])[0] for f in findings) == guilty


CAUSES = {
    "unknown_token": ["fails the assertion `", "operator embedding", "50,300 of ids[2, 77]"],
    "bad_label": ["t < n_classes", "operator nll_loss", "value 10 of labels[41]"],
    "bad_block_id": [
        "is outside k, a bfloat16 tensor of shape (512, 16, 64)",
        "the index 600 came from table[19]",
    ],
}


@pytest.mark.parametrize("program", [failing("cause", name) for name in CAUSES])
def test_cause_is_named(program, setup, guarded):
    for part in CAUSES[program.cases[0]]:
        check(part in guarded.stderr, f"the text lacks: {part}", guarded)


@pytest.mark.parametrize(
    "program", [failing("triton", "unmasked_copy"), failing("triton", "index_minus_one")]
)
def test_damaged_canary_has_line_and_thread(program, setup, guarded):
    [finding] = [f for f in guarded.findings if f["access"] == "write"]
    site = finding["site"] or {}
    check("tl.store(target" in (site.get("source") or ""), f"wrong line: {site}", guarded)
    check(site["thread"] is not None, "no thread", guarded)


SAVING = {"options": ("--save-launch=kept",)}


@pytest.mark.parametrize(
    "program",
    [
        failing("triton", "tensor_made_in_graph", **SAVING),
        failing("cause", "bad_block_id", **SAVING),
        failing("cause", "unknown_token", **SAVING),
    ],
)
def test_saved_launch_gives_the_same_finding(program, setup, guarded, build, tmp_path):
    def facts(finding):
        buffer = finding["allocation"] or {}
        place = [finding[key] for key in ("kind", "access", "offset")]
        return [*place, finding["kernel"]["name"], buffer.get("size")]

    [finding] = guarded.findings
    check(finding["saved_launch"], "nothing was saved", guarded)
    report = tmp_path / "replay.json"
    command = [build / "bin/gpuguard", "replay", f"--json={report}", finding["saved_launch"]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 86, done.stderr
    assert [facts(f) for f in json.loads(report.read_text())["findings"]] == [facts(finding)]


@pytest.mark.parametrize("program", [cases("torch", "empty_times_zero")], ids=["torch"])
def test_new_memory_holds_no_nan(program, setup, guarded):
    if setup[0] in ("checks", "init"):
        pytest.skip("--checks=init fills new memory with NaNs")
    check(math.isfinite(result_of(guarded, program.cases[0])), "a canary was a NaN", guarded)


@pytest.mark.parametrize("program", [cases("rmm", "pool_resource", options=())], ids=["rmm"])
def test_a_pool_that_stays_whole_is_named(program, setup, guarded):
    check(result_of(guarded, "pool_resource") == 1, "wrong result", guarded)
    check(any("RMM's pool stayed whole" in note for note in guarded.notes), "no note", guarded)


SHARING_KEPT = cases("torch", "share_through_queue", options=("--pools=keep",))


@pytest.mark.parametrize("program", [SHARING_KEPT], ids=["keep"])
def test_tensors_are_shared_when_pools_are_kept(program, setup, guarded):
    check(result_of(guarded, "share_through_queue") == 1001, "wrong sum", guarded)
    check(guarded.status == 0, "wrong exit status", guarded)
    check(any("PyTorch" in note for note in guarded.notes), "no note on the pool", guarded)


@pytest.mark.parametrize("mode", ["sync", "fast"])
def test_hang_is_named(build, tmp_path, mode):
    pytest.importorskip("triton")
    command = [build / "bin/gpuguard", "run", f"--mode={mode}", f"--run-dir={tmp_path}", "--"]
    command += [sys.executable, PROGRAMS / "waits_in_vain.py", "6"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob("*/*.running")):
            time.sleep(0.1)
        process.terminate()
        text = process.communicate()[1]
    assert re.search(r"kernel await_flag has not finished after \d\.\d s", text), text
    assert "waits_in_vain.py:18" in text
