"""The start-up hook, on small stand-ins for the frameworks. The scripts do their own asserting."""

import pytest

ASYNC = "backend:cudaMallocAsync"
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
        print(torch._C._cuda_memorySnapshot(None)["segments"])
    """
    assert run(source).stdout == "[]\n"


def test_unknown_framework_imports_with_a_note(run, tmp_path):
    (tmp_path / "site-packages/cupy.py").write_text("answer = 42")
    result = run("import cupy; print(cupy.answer)")
    assert result.stdout == "42\n"
    assert "could not adapt cupy" in result.notes


@pytest.mark.parametrize("version", ["3.7", "3.8", "3.9"])
def test_older_pythons_still_run(run):
    result = run("import torch; driver.allocate(); print(torch.backend)")
    assert result.stdout == "cudaMallocAsync\n"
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


@one_version
@pytest.mark.parametrize(
    ("before", "outside", "settings"),
    [
        ("", {}, ASYNC),
        ("", {"PYTORCH_ALLOC_CONF": EXPANDABLE}, f"{ASYNC},{EXPANDABLE}"),
        (f"os.environ['PYTORCH_CUDA_ALLOC_CONF'] = '{EXPANDABLE}'", {}, f"{ASYNC},{EXPANDABLE}"),
        (f"os.environ['PYTORCH_ALLOC_CONF'] = '{EXPANDABLE}'", {}, f"{ASYNC},{EXPANDABLE}"),
        ("os.environ['PYTORCH_CUDA_ALLOC_CONF'] += ',backend:native'", {}, "backend:native"),
        ("os.environ.clear()", {}, ASYNC),
    ],
)
def test_torch_keeps_the_users_settings(run, before, outside, settings):
    result = run(f"{before}\nimport torch; print(torch.settings)", **outside)
    assert result.stdout == settings + "\n"


@one_version
def test_torch_backend_chosen_too_late_is_harmless(run):
    source = """
        import torch
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:native"
        torch._C._cuda_init()
        print(torch.backend)
    """
    assert run(source).stdout == "cudaMallocAsync\n"


@one_version
@pytest.mark.parametrize("use", ["", "torch._C._cuda_init()"])
def test_torch_allocator_of_the_program_is_noted_once_used(run, use):
    result = run(f"import torch; torch.backend = 'pluggable'; {use}")
    assert ("program's own allocator" in result.notes) == bool(use)


@one_version
def test_torch_pool_features_point_to_keep(run):
    source = """
        import threading, torch
        storage, sent = torch.UntypedStorage(), []
        feeder = threading.Thread(
            target=lambda: sent.extend(storage._share_cuda_()), name="QueueFeederThread")
        feeder.start(), feeder.join()
        assert sent
        receive = lambda: torch.UntypedStorage._new_shared_cuda(*sent)
        for attempt in storage._share_cuda_, receive, torch.cuda.MemPool:
            try:
                attempt()
            except RuntimeError as error:
                print(error)
    """
    assert [line[-12:] for line in run(source).stdout.splitlines()] == ["--pools=keep"] * 3
    assert run(source, "--pools=keep").stdout == ""
    assert run(source, PYTORCH_CUDA_ALLOC_CONF="backend:native").stdout == ""


@one_version
@pytest.mark.parametrize("pools", ["split", "keep"])
def test_torch_memory_history_does_not_stop_the_job(run, pools):
    result = run("import torch; torch._C._cuda_record_memory_history()", f"--pools={pools}")
    assert ("memory history" in result.notes) == (pools == "split")


@one_version
@pytest.mark.parametrize("pools", ["split", "keep"])
def test_inductor_replays_only_with_its_pool(run, pools):
    source = """
        from torch._inductor.output_code import BoxedBool, CompiledFxGraph
        graph, arguments = CompiledFxGraph(), {"cudagraphs": BoxedBool(True)}
        graph.post_compile([], {}, arguments)
        assert arguments["cudagraphs"]
        print(graph.replays)
    """
    result = run(source, f"--pools={pools}")
    assert result.stdout == f"{pools == 'keep'}\n"
    assert ("without CUDA graphs" in result.notes) == (pools == "split")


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
        ("os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] = 'true'", "cuda", "cuda_async", False),
        ("del os.environ['XLA_PYTHON_CLIENT_ALLOCATOR']", "cuda", "cuda_async", False),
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
