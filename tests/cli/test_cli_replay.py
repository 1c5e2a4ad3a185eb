"""--save-launch keeps a launch, and gpuguard replay finds the same bug in it alone."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from cli_support import HERE

SAME = ("kind", "access", "side", "offset")
PROGRAMS = [
    ("bad_entry", "far"),
    ("bad_entry", "graph"),
    ("bad_slot", "pinned"),
    ("pointer_table", ""),
    ("use_after_free", ""),
    ("null_pointer", "plain"),
    ("awkward_launch", "large"),
]


@pytest.fixture(autouse=True)
def simulated(shell):
    shell.environment |= shell.simulated(CUDA_HOME=str(shell.build / "sim"))


def save(shell, name, variant, *options):
    """Returns the finding, and its saved launch."""
    done = shell.run(shell.sim_program(name, "bug", variant), "--save-launch=a/kept", *options)
    (finding,) = shell.json()["findings"]
    assert f"saved for gpuguard replay: {finding['saved_launch']}\n" in done.stderr
    assert list(shell.directory.glob("a/kept/*")) == [Path(finding["saved_launch"])]
    return finding, Path(finding["saved_launch"])


@pytest.fixture
def launch(shell):
    return save(shell, "bad_slot", "after", "--explain=no")[1]


def replay(shell, *arguments):
    """The simulated driver has a fault queue only if it is loaded from the start."""
    env = {"LD_PRELOAD": str(shell.build / "sim/libcuda.so.1")}
    return shell.gpuguard("replay", "--json=out.json", *arguments, env=env)


@pytest.mark.parametrize("mode", ["sync", "fast"])
@pytest.mark.parametrize(("name", "variant"), PROGRAMS)
def test_replay_gives_the_same_finding(shell, name, variant, mode):
    first, launch = save(shell, name, variant, f"--mode={mode}")
    assert replay(shell, launch).returncode == 86
    (again,) = shell.json()["findings"]
    assert [again[key] for key in SAME] == [first[key] for key in SAME]
    assert again["kernel"]["mangled"] == first["kernel"]["mangled"]
    assert again["kernel"]["grid"] == first["kernel"]["grid"]
    assert (again["allocation"] or {}).get("size") == (first["allocation"] or {}).get("size")


def test_options_that_found_it_are_kept_unless_overruled(shell):
    if not (shell.build / "sim/compute-sanitizer").exists():
        pytest.skip("built without --thorough")
    _, launch = save(shell, "read_beside", "1001", "--thorough")
    assert replay(shell, launch).returncode == 86
    assert replay(shell, "--thorough=no", launch).returncode == 0


def test_plain_replay_is_an_ordinary_program(shell, launch):
    done = shell.gpuguard("replay", "--plain", launch)
    assert (done.returncode, done.stderr) == (0, "")
    shutil.rmtree(launch)
    done = shell.gpuguard("replay", "--plain", save(shell, "null_pointer", "plain")[1])
    assert (done.returncode, "the kernel gave CUDA error 700" in done.stderr) == (1, True)


def test_it_is_private_and_can_be_moved(shell, launch):
    modes = {stat.S_IMODE(path.stat().st_mode) for path in launch.iterdir()}
    assert (stat.S_IMODE(launch.stat().st_mode), modes) == (0o700, {0o600})
    moved = launch.rename(shell.directory / "-a $(b) 'c'")
    assert replay(shell, "--", moved.name).returncode == 86


def test_bare_preload_saves_too(shell):
    library = str(shell.build / "lib/libgpuguard.so")
    env = {"LD_PRELOAD": library, "GPUGUARD_SAVE_LAUNCH": "kept"}
    assert shell.call(*shell.sim_program("bad_slot", "bug", "after"), env=env).returncode == 86
    (launch,) = shell.directory.glob("kept/launch-*")
    assert replay(shell, launch).returncode == 86


@pytest.mark.parametrize(
    ("variant", "reason"), [("huge", "holds at most 4 GiB"), ("managed", "could not be read")]
)
def test_it_says_what_could_not_be_saved(shell, variant, reason):
    finding, launch = save(shell, "awkward_launch", variant, "--explain=no")
    (note,) = finding["notes"]
    assert "is replayed as zeros" in note
    assert reason in note
    assert json.loads((launch / "launch.json").read_text())["missing"] == [note]
    if variant == "managed":
        assert f"gpuguard: note: {note}" in replay(shell, launch).stderr


def test_unwritable_destination_is_refused_at_once(shell):
    shell.write("file", "")
    done = shell.run(["echo", "started"], "--save-launch=file/kept")
    assert (done.returncode, done.stdout) == (125, "")
    assert "cannot write in --save-launch=" in done.stderr


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def flip_a_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:])


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("name", "damage", "complaint"),
    [
        ("launch.json", Path.unlink, "cannot read launch.json"),
        ("launch.json", make_fifo, "cannot read launch.json"),
        ("launch.json", lambda path: os.truncate(path, 100), "is not JSON"),
        ("launch.json", lambda path: os.truncate(path, 2 << 20), "over its limit of 1 MiB"),
        ("launch.json", lambda path: path.write_text("[" * 100000), "is not JSON"),
        ("launch.json", lambda path: path.write_text("{}"), "was not written by gpuguard"),
        ("launch.json", lambda path: edit(path, b'"version": 1', b'"version": 2'), "in format 2"),
        ("launch.json", lambda path: edit(path, b"4000", b"4004"), "checksum is wrong"),
        ("code", Path.unlink, "cannot read code"),
        ("code", flip_a_bit, "code is damaged"),
        ("buffer-0", flip_a_bit, "buffer-0 is damaged"),
        ("buffer-0", lambda path: os.truncate(path, 10), "has 10 bytes, and should have 4000"),
        ("buffer-1", make_fifo, "cannot read buffer-1"),
    ],
)
def test_damage_is_refused(shell, launch, name, damage, complaint):
    damage(launch / name)
    for form in ([], ["--plain"]):
        done = shell.gpuguard("replay", *form, launch)
        assert (done.returncode, done.stderr.count("\n")) == (125, 1), done.stderr
        assert f"{launch} is not a usable saved launch: " in done.stderr
        assert complaint in done.stderr


def test_manifest_as_an_editor_saves_it(shell, launch):
    manifest = launch / "launch.json"
    text = json.dumps(json.loads(manifest.read_text()), indent=4, sort_keys=True)
    manifest.write_text(text.replace("\n", " \r\n\r\n"), encoding="utf-8-sig")
    assert replay(shell, launch).returncode == 86


@pytest.mark.parametrize("arguments", [[], ["a", "b"], ["--plain"]])
def test_one_launch_is_needed(shell, arguments):
    done = shell.gpuguard("replay", *arguments)
    assert (done.returncode, "replay takes one saved launch" in done.stderr) == (125, True)


def test_launch_saved_without_its_arguments_is_refused(shell):
    """A driver before CUDA 12.4 does not tell a kernel's parameters."""
    launch = shutil.copytree(HERE / "fixtures/launch-1", shell.directory / "launch")
    manifest = json.loads((launch / "launch.json").read_text()) | {"arguments": ""}
    del manifest["checksum"]
    text, total = json.dumps(manifest, separators=(",", ":"), sort_keys=True).encode(), 0
    for at in range(0, len(text), 8):
        total = (
            (total + int.from_bytes(text[at : at + 8], "little") + 1) * 0x9E3779B97F4A7C15 % 2**64
        )
        total ^= total >> 29
    (launch / "launch.json").write_text(json.dumps(manifest | {"checksum": hex(total)}))
    done = shell.gpuguard("replay", "--plain", launch)
    assert (done.returncode, "takes more arguments than were saved" in done.stderr) == (125, True)


def test_version_1_still_replays(shell):
    assert replay(shell, HERE / "fixtures/launch-1").returncode == 86
    (finding,) = shell.json()["findings"]
    assert (finding["offset"], finding["allocation"]["size"]) == (1048572, 1048572)
