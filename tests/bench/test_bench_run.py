"""The benchmark's options, and its C jobs from end to end on the simulated driver."""

import contextlib
import dataclasses
import json
from types import SimpleNamespace

import bench
import pytest
from bench_catalogue import JOBS
from bench_results import Results

CARD = SimpleNamespace(name="a card", driver="simulated", total=80 << 30, used=lambda: 0)


@pytest.fixture
def options(build, tmp_path):
    if not (build / "bench/threads").exists():
        pytest.skip("the benchmark is not built")
    common = [f"--build={build}", f"--json={tmp_path}/bench.json"]
    return lambda *arguments: bench.parse_options(bench.make_parser(), [*common, *arguments])


@pytest.fixture
def run(options, build, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "sim"))
    monkeypatch.setitem(JOBS, "threads", dataclasses.replace(JOBS["threads"], warm_up=0))

    def run(*arguments):
        chosen = options("--seconds=0.01", "--soak-launches=100", *arguments)
        with contextlib.ExitStack() as cleanup:
            benchmark = bench.Benchmark(chosen, CARD, tmp_path_factory.mktemp("run"), cleanup)
            benchmark.run()
        assert benchmark.errors == 0
        return Results([json.loads(chosen.json.read_text())])

    return run


def test_a_job_can_have_its_own_configurations(options):
    jobs = options("--jobs=varied,graph:sync+plain,fill", "--configs=blocking,fast").jobs
    assert list(jobs.items()) == [
        ("varied", ["blocking", "fast"]),
        ("graph", ["plain", "sync"]),
        ("fill", ["fast"]),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--jobs=mlp:quick", "'quick' is not among"),
        ("--configs=fast-baseline", "need --baseline-build"),
        ("--configs=fast-baseline --baseline-build=/nowhere", "does not exist"),
        ("--jobs=fill:blocking", "none of these configurations applies"),
        ("--jobs=mlp:plain+fast --by-kernel=mlp", "needs mlp to run under"),
        ("--seconds=0", "not a positive number"),
    ],
)
def test_bad_options_are_refused(options, capsys, arguments, message):
    with pytest.raises(SystemExit):
        options(*arguments.split())
    assert message in capsys.readouterr().err


def test_c_jobs_run_clean(run, monkeypatch):
    cases = ("launch:10", "allocate:10", "allocate-async:10", "launch:200000")
    monkeypatch.setitem(JOBS, "loops", dataclasses.replace(JOBS["loops"], cases=cases))
    results = run("--jobs=threads,loops,startup,soak", "--configs=plain,fast")
    assert [each for *_, each in results.runs() if each["problems"]] == []
    assert results.slowdown("fast", "threads")
    assert results.slowdown("fast", "startup")
    assert all(results.seconds("fast", "loops", case) for case in cases[:3])
    assert "skipped" in results.measurement("fast", "loops", cases[3])
    assert len(results.value("soak", "fast", "samples")) == bench.SOAK_PARTS


def test_a_broken_baseline_fails_alone(run, tmp_path):
    program = tmp_path / "bin/gpuguard"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho out of order; exit 3\n")
    program.chmod(0o755)
    results = run("--jobs=threads:plain+fast-baseline", f"--baseline-build={tmp_path}")
    assert results.seconds("plain", "threads")
    broken = results.groups["threads"]["fast-baseline"]
    assert broken["problems"] == ["it did not start", "exit status 3"]
    assert broken["log"] == "out of order\n"
