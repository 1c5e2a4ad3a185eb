"""--checks=streams leaves out the seed that PyTorch writes as a capture begins, and no more."""

import pytest

SCRIPT = """
    import ctypes
    def write(buffer):
        stream = ctypes.c_void_p()
        assert driver.cuda.cuStreamCreate(ctypes.byref(stream), 1) == 0
        return buffer, 0, ctypes.c_size_t(2), stream
    def {function}(buffer):
        assert driver.cuda.cuMemsetD32Async(*write(buffer)) == 0
    seed = driver.allocate()
    {function}(seed)
    assert driver.cuda.cuMemsetD32Async(*write(seed)) == 0
"""


@pytest.mark.parametrize("version", ["3.12"])
@pytest.mark.parametrize(
    ("folder", "function", "kinds"),
    [
        ("torch", "capture_begin", []),
        ("torch", "replay", ["stream-race"]),
        ("mine", "capture_begin", ["stream-race"]),
    ],
)
def test_only_the_captures_seed_is_excused(run, build, tmp_path, folder, function, kinds):
    if not (build / "sim/compute-sanitizer").exists():
        pytest.skip("built without --thorough")
    (tmp_path / folder).mkdir()
    result = run(
        SCRIPT.format(function=function),
        "--thorough",
        "--checks=streams",
        name=f"{folder}/cuda/graphs.py",
        status=86 if kinds else 0,
        CUDA_HOME=str(build / "sim"),
    )
    assert [finding["kind"] for finding in result.findings] == kinds


@pytest.mark.parametrize("version", ["3.12"])
@pytest.mark.parametrize(("function", "noted"), [("capture_begin", False), ("replay", True)])
def test_the_captures_seed_gets_no_note_either(run, function, noted):
    script = f"""
        import arrays, ctypes, inspect
        exec(compile(inspect.getsource(arrays.gather).replace("def gather", "def {function}"),
                     "/site-packages/torch/cuda/graphs.py", "exec"), vars(arrays))
        seed, stream = arrays.Tensor("float32", (8, 128)), ctypes.c_void_p()
        assert arrays.{function}(seed, arrays.indices((4,), 0)) == 0
        assert driver.cuda.cuStreamCreate(ctypes.byref(stream), 1) == 0
        assert driver.cuda.cuMemsetD32Async(seed.pointer, 0, ctypes.c_size_t(2), stream) == 0
    """
    assert ("Streams shared a buffer" in run(script).stderr) == noted
