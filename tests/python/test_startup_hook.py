"""The start-up hook, on small stand-ins for the frameworks. The scripts do their own asserting."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

EXPANDABLE = "expandable_segments:True"
# Only the import machinery differs between versions.
one_version = pytest.mark.parametrize("version", ["3.12"])


def test_nothing_is_imported_for_it(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.early = set(sys.modules)")
    source = """
        import subprocess
        environment = {name: os.environ[name] for name in ("PYTHONPATH", "LANG")}
        command = [sys.executable, "-c", "import sys; print(sorted(sys.early))"]
        assert subprocess.check_output(command, env=environment, text=True) == (
            str(sorted(sys.early)) + "\\n")
        print(os.environ["PYTHONPATH"])
    """
    assert run(source, PYTHONPATH=str(tmp_path)).stdout == f"{tmp_path}\n"


def test_importlib_sees_nothing_unusual(run):
    source = """
        import importlib.machinery, importlib.metadata, importlib.util, pkgutil
        spec = importlib.util.find_spec("torch")
        assert isinstance(spec.loader, importlib.machinery.SourceFileLoader)
        assert b"PyTorch" in spec.loader.get_data(spec.origin) and "torch" not in sys.modules
        assert importlib.util.find_spec("tensorflow") is None
        importlib.invalidate_caches()
        list(importlib.metadata.distributions()), list(pkgutil.iter_modules())
        import torch
        assert type(torch.__loader__) is importlib.machinery.SourceFileLoader
        assert torch.__spec__.loader is torch.__loader__
        importlib.reload(torch)
    """
    assert "could not adapt" not in run(source, flags=["-S", "-Werror"]).notes


def test_lazy_import_is_adapted(run):
    source = """
        import importlib.util
        spec = importlib.util.find_spec("cupy")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        cupy = sys.modules["cupy"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(cupy)
        print(cupy.cuda.allocator(4).origin)
    """
    assert run(source).stdout == "stream\n"


def test_import_that_fails_once_is_adapted_the_second_time(run):
    source = """
        real, sys.modules["driver"] = driver, None
        try:
            import torch
        except ImportError:
            sys.modules["driver"] = real
        import torch
        print(torch._C._cuda_init is driver.start)
    """
    assert run(source).stdout == "False\n"


def test_unknown_framework_imports_with_a_note(run, tmp_path):
    (tmp_path / "site-packages/cupy.py").write_text("answer = 42")
    result = run("import cupy; print(cupy.answer)")
    assert result.stdout == "42\n"
    assert "could not adapt cupy" in result.notes


@pytest.mark.parametrize("version", ["3.7", "3.8", "3.9"])
def test_older_pythons_still_run(run, version):
    result = run("import torch; driver.allocate(); print(torch._C._cuda_init is driver.start)")
    assert result.stdout == f"{version == '3.7'}\n"  # the hook needs 3.8
    assert "no Python lines" in result.notes


@pytest.mark.parametrize("how", [{"preload": True}, {"flags": ["-I"]}], ids=["preload", "isolated"])
def test_hook_runs_however_python_starts(run, how):
    assert run("import cupy; print(cupy.cuda.allocator(4).origin)", **how).stdout == "stream\n"


@one_version
def test_children_are_adapted(run):
    source = """
        import subprocess
        code = "import cupy; print(cupy.cuda.allocator(4).origin)"
        subprocess.run([sys.executable, "-c", code], cwd=sys.path[0])
    """
    assert run(source).stdout == "stream\n"


@pytest.fixture
def real_allocator():
    """The variables with which the stand-in loads PyTorch's own allocator."""
    toolkit = Path(__file__).resolve().parents[2] / ".toolkit"
    library = toolkit / "torch/lib/libc10_cuda.so"
    runtime = next(toolkit.glob("cuda/lib*/libcudart.so.13"), None)
    if not library.exists() or not runtime:
        pytest.skip("scripts/setup has not fetched PyTorch's allocator")
    return {"FAKE_TORCH": os.fspath(library), "FAKE_TORCH_RUNTIME": os.fspath(runtime)}


SETS_EXPANDABLE = f"""
    import torch
    os.environ["PYTORCH_ALLOC_CONF"] = "max_split_size_mb:64, expandable_segments : True"
    torch._C._cuda_init()
    torch._C._accelerator_setAllocatorSettings("{EXPANDABLE}")
    print(*torch.settings, sep=";")
    assert torch._C._cuda_memorySnapshot()["segments"] == [{{"blocks": [{{"address": 512}}]}}]
"""


@one_version
@pytest.mark.parametrize("release", ["2.7.0", "2.11.0+cu130", "2.16.0a0+git1"])
def test_torch_gets_plain_segments_and_keeps_other_settings(run, real_allocator, release):
    result = run(SETS_EXPANDABLE, FAKE_TORCH_VERSION=release, **real_allocator)
    first = "max_split_size_mb:64, expandable_segments : False"
    assert result.stdout == f"{first};expandable_segments:False\n"


@one_version
@pytest.mark.parametrize(
    ("pools", "variables"),
    [
        ("keep", {}),
        ("split", {"FAKE_TORCH_VERSION": "2.6.0"}),
        ("split", {"FAKE_TORCH_VERSION": "2.17.0"}),
        ("split", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
        ("split", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
    ],
)
def test_other_torch_is_left_as_it_is(run, real_allocator, pools, variables):
    result = run(SETS_EXPANDABLE, f"--pools={pools}", **variables, **real_allocator)
    assert (result.stdout, "could not adapt" in result.notes) == (f"{EXPANDABLE}\n", False)


@one_version
def test_stripped_torch_is_left_as_it_is(run, real_allocator, tmp_path):
    folder = shutil.copytree(Path(real_allocator["FAKE_TORCH"]).parent, tmp_path / "lib")
    subprocess.run(["strip", folder / "libc10_cuda.so"], check=True)
    variables = real_allocator | {"FAKE_TORCH": os.fspath(folder / "libc10_cuda.so")}
    assert run(SETS_EXPANDABLE, **variables).stdout == f"{EXPANDABLE}\n"


@one_version
@pytest.mark.parametrize("use", ["", "torch._C._cuda_init()"])
def test_torch_allocator_of_the_program_is_noted_once_used(run, use):
    result = run(f"import torch; torch.backend = 'pluggable'; {use}")
    assert ("program's own allocator" in result.notes) == bool(use)


@one_version
def test_cupy_keeps_its_error_and_its_streams(run):
    source = """
        import cupy
        cupy.cuda.stream.ptr = 7
        assert cupy.cuda.allocator(4).mem.owner[0] is cupy.cuda.stream
        try:
            cupy.cuda.allocator(1001)
        except cupy.OutOfMemoryError:
            print("caught")
    """
    assert run(source).stdout == "caught\n"


@one_version
@pytest.mark.parametrize(
    ("pools", "source", "whole"),
    [
        ("split", "cuda.set_allocator(cuda.MemoryPool().malloc)", True),
        ("split", "cuda.set_allocator(cuda.get_allocator()); cuda.set_allocator(None)", False),
        ("keep", "assert cuda.allocator(4).origin == 'pool'", True),
        ("keep", "", False),
    ],
)
def test_cupy_pool_left_whole_is_counted(run, pools, source, whole):
    source = f"from cupy import cuda; driver.allocate()\n{source}"
    result = run(source, f"--pools={pools}", "--min-guarded=1", status=125 if whole else 0)
    assert ("CuPy" in result.notes) == whole


@one_version
@pytest.mark.parametrize(
    ("change", "platform", "allocator", "whole"),
    [
        ("os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] = 'true'", "cuda", "CUDA_ASYNC", False),
        ("del os.environ['XLA_PYTHON_CLIENT_ALLOCATOR']", "cuda", "CUDA_ASYNC", False),
        ("os.environ['XLA_PYTHON_CLIENT_ALLOCATOR'] = 'platform'", "cuda", "platform", True),
        ("os.environ['XLA_PYTHON_CLIENT_ALLOCATOR'] = 'platform'", "cpu", "platform", False),
    ],
)
def test_jax_settings_changed_after_the_import(run, change, platform, allocator, whole):
    result = run(
        f"import jax._src.xla_bridge as b\n{change}\nprint(*b._init_backend('{platform}'))"
    )
    assert result.stdout == f"{allocator} false\n"
    assert ("JAX" in result.notes) == whole


@one_version
@pytest.mark.parametrize(("pools", "allocator"), [("split", "cuda_malloc"), ("keep", None)])
def test_tensorflow_gets_its_switch(run, tmp_path, pools, allocator):
    (tmp_path / "tensorflow.py").write_text(
        "import driver; print(driver.getenv('TF_GPU_ALLOCATOR'))"
    )
    result = run("os.environ.clear(); import tensorflow", f"--pools={pools}")
    assert result.stdout == f"{allocator}\n"
    assert ("TensorFlow" in result.notes) == (pools == "keep")


@pytest.mark.parametrize(
    "how",
    [{"flags": ["-Xdev"]}, {"PYTHONMALLOC": "debug"}, {"flags": ["-Xdev", "-Xtracemalloc"]}],
    ids=["dev", "debug", "tracemalloc"],
)
def test_interpreter_that_checks_its_own_memory_ends_well(run, how):
    result = run("import cupy; print(cupy.cuda.allocator(4).origin)", **how)
    assert result.stdout == "stream\n"
