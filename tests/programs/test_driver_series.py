"""gpuguard on each driver series that the simulated driver can play."""

import pytest
from program_runner import Setup, run_command

# The driver series, and the CUDA version that it answers with.
SERIES = {535: 12020, 545: 12030, 550: 12040, 555: 12050, 560: 12060, 570: 12080, 580: 13000}
NEWEST_KNOWN = 13050
each_series = pytest.mark.parametrize("version", [*SERIES.values(), NEWEST_KNOWN])


@pytest.fixture
def run(build):
    def run_program(version, program, *arguments, mode="sync", options=()):
        command = [str(build / "programs" / "sim" / program), *arguments]
        setup = Setup("sim", "shim", "run", mode)
        return run_command(build, setup, command, options, {"SIMCUDA_VERSION": str(version)})

    return run_program


def notes(outcome):
    return " ".join(outcome.reports[0]["coverage"]["notes"])


@each_series
@pytest.mark.parametrize("mode", ["sync", "fast"])
def test_a_fault_has_its_kernel_buffer_and_dump(run, version, mode, tmp_path):
    options = ["--gpu-dump=keep", f"--run-dir={tmp_path}"]
    outcome = run(version, "use_after_free", "bug", mode=mode, options=options)
    assert outcome.status == 86, outcome.stderr
    assert outcome.stdout.startswith("error 700"), "the dump must not abort the program"
    [finding] = outcome.findings
    assert (finding["kind"], finding["allocation"]["size"]) == ("use-after-free", 4096)
    assert finding["kernel"]["name"].startswith("poke(")
    assert len(list(tmp_path.rglob("*.nvcudmp"))) == 1
    assert ("CUDA 12.4" in notes(outcome)) == (version < 12040)
    assert "fault queue" not in notes(outcome)


@each_series
@pytest.mark.parametrize(
    "program",
    [("off_by_one_write", ""), ("graph_captured", "slack"), ("graph_allocation", "")],
    ids=lambda program: program[0],
)
def test_an_overrun_is_found_and_its_twin_is_silent(run, version, program):
    name, variant = program
    assert [f["kind"] for f in run(version, name, "bug", variant).findings] == ["out-of-bounds"]
    twin = run(version, name, "twin", variant)
    assert (twin.status, twin.stdout) == (0, "done\n"), twin.stderr
    assert twin.reports[0]["coverage"]["unguarded"] == 0


@each_series
def test_thorough_needs_cuda_12_4(build, run, version):
    if not (build / "sim/compute-sanitizer").exists():
        pytest.skip("built without --thorough")
    outcome = run(version, "read_beside", "bug", "1001", mode="thorough")
    if version < 12040:
        assert outcome.status == 125
        assert "it needs a driver for CUDA 12.4" in outcome.stderr
        return
    assert [f["evidence"] for f in outcome.findings] == ["thorough"], outcome.stderr
    assert ("bulk copies" in notes(outcome)) == (version < 12090)


@pytest.mark.parametrize(("version", "noted"), [(NEWEST_KNOWN, False), (NEWEST_KNOWN + 10, True)])
def test_an_unknown_driver_gets_a_note(run, version, noted):
    outcome = run(version, "off_by_one_write", "twin")
    assert outcome.status == 0
    assert ("This driver is for CUDA 13.6" in notes(outcome)) == noted


@pytest.mark.parametrize("error", [214, 220, 810, 911])
@pytest.mark.parametrize("mode", ["sync", "fast"])
def test_an_error_from_outside_accuses_no_kernel(run, error, mode):
    outcome = run(SERIES[580], "rarer_errors", "bug", str(error), mode=mode)
    assert (outcome.status, outcome.findings) == (1, [])
    assert outcome.stdout.startswith(f"error {error}")
    assert f"ended by CUDA error {error}" in notes(outcome)


def test_a_graph_cannot_copy_between_devices_that_are_no_peers(build):
    """The one copy that works without gpuguard and may not with it. The summary says why."""
    command = [str(build / "programs/sim/graph_between_devices"), "twin", "captured"]
    outcome = run_command(build, Setup("sim", start="run"), command, (), {"SIMCUDA_PEERS": "0"})
    assert not outcome.findings
    assert "cannot be a peer" in notes(outcome)
