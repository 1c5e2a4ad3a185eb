"""A report names the tensors that the program's variables refer to."""

import textwrap

import pytest

BUG = """
    import arrays
    def step(cache):
        ids = arrays.indices((4, 8), 600)
        arrays.gather(cache, ids)
    step(arrays.Tensor("float32", (512, 2, 64)))
"""


@pytest.fixture
def check(run, build):
    """With --thorough, the simulated driver gives the exact byte."""
    if not (build / "sim/compute-sanitizer").exists():
        pytest.skip("built without --thorough")

    def check(source, *options, status=86):
        # A context that has died cannot start again, as the script's last line would have it.
        source = textwrap.dedent(source) + "driver.start = lambda: None"
        return run(source, "--thorough", *options, status=status, CUDA_HOME=str(build / "sim"))

    return check


def names(result):
    (finding,) = result.findings
    return [buffer["tensor"] and buffer["tensor"]["name"] for buffer in finding["arguments"]]


def test_report_is_in_the_users_terms(check):
    result = check(BUG)
    assert (
        "cache[600, 0, 5] is outside cache, a float32 tensor of shape (512, 2, 64)" in result.stderr
    )
    assert "the index 600 came from ids[3, 7] in argument 2" in result.stderr
    assert "is ids, an int32 tensor of shape (4, 8)" in result.stderr
    assert names(result) == ["out", "cache", "ids"]
    (finding,) = result.findings
    assert (finding["index"], finding["origin"]["index"]) == ([600, 0, 5], [3, 7])
    assert finding["allocation"]["tensor"]["strides"] == [128, 64, 1]


def test_tensors_are_named_after_an_uncaught_exception(run):
    """The watchdog sees the fault at once, and its core dump outlasts the script."""
    script = """
        import arrays, torch
        def step(cache):
            ids = arrays.indices((4, 8), 600)
            arrays.gather(cache, ids)
            raise RuntimeError("from a library that met the fault")
        step(arrays.Tensor("float32", (512, 2, 64)))
    """
    result = run(script, "--mode=fast", "--watch=shim", status=86, SIMCUDA_DUMP_MS="500")
    assert names(result)[1:] == ["cache", "ids"]


def test_triton_tells_its_parameters(check):
    source = """
        import types
        class CompiledKernel:
            def __init__(self, **signature):
                self.name, self.metadata = "_Z6gatherPfPKfPKi", None
                self.src = types.SimpleNamespace(signature=signature, constants={"one": 1})
        sys.modules["triton.compiler.compiler"] = sys.modules[__name__]
        forms = [
            CompiledKernel(y="*fp32", one="i32", x="*fp32", rows="*i32", BLOCK="constexpr"),
            CompiledKernel(y="*fp32", x="*fp32", rows="i32"),
        ]
    """
    result = check(textwrap.dedent(source) + textwrap.dedent(BUG))
    assert ">>>(y=out, x=cache, rows=ids)" in result.stderr


def test_twin_is_silent(check):
    assert check(BUG.replace("600", "511"), status=0).findings == []


def test_python_is_left_alone_if_asked(check):
    assert names(check(BUG, "--explain=no")) == [None] * 3


def test_attributes_and_containers(check):
    source = """
        import arrays
        class Module:
            def __init__(self, **tables):
                self._parameters, self._modules = {}, {}
                vars(self).update(tables)
        layer = Module(_parameters={"weight": arrays.Tensor("float32", (512, 128))})
        model = Module(_modules={"0": layer})
        del layer
        batch = [{"in\\x1b[2Jput": arrays.indices((32,), 600)}]
        arrays.gather(model._modules["0"]._parameters["weight"], *batch[0].values())
    """
    result = check(source)
    assert names(result)[1:] == ["model[0].weight", r"batch[0]['in\x1b[2Jput']"]
    assert "an int32 tensor of shape (32,)" in result.stderr


def test_the_whole_tensor_comes_before_a_view(check):
    source = """
        import arrays
        row, whole = None, arrays.Tensor("float32", (512, 128))
        row = arrays.Tensor("float32", (128,), whole.data_ptr())
        arrays.gather(whole, arrays.indices((32,), 600))
    """
    assert names(check(source))[1] == "whole"


def test_the_users_name_comes_before_a_frameworks(check):
    source = """
        import arrays
        cache = arrays.Tensor("float32", (2, 512, 128))
        arrays.gather(arrays.Tensor("float32", (512, 128), cache.data_ptr() + (1 << 18)),
                      arrays.indices((32,), 600))
    """
    assert "cache[2, 88, 5] is outside cache" in check(source).stderr


def test_the_users_name_comes_before_one_in_our_own_hooks(check):
    source = """
        import arrays
        exec(compile("def hook(*args): arrays.gather(*args)", "<gpuguard>", "exec"))
        cache = arrays.Tensor("float32", (2, 512, 128))
        hook(arrays.Tensor("float32", (512, 128), cache.data_ptr() + (1 << 18)),
             arrays.indices((32,), 600))
    """
    assert "cache[2, 88, 5] is outside cache" in check(source).stderr


def test_none_of_the_programs_code_runs(check):
    source = """
        import arrays, gc
        def tell(*_):
            print("called")
        class Proxy:
            __getattribute__ = __repr__ = __eq__ = tell
            __hash__ = object.__hash__
        class Lazy(dict):
            items = __iter__ = __getitem__ = tell
        class Wrapped(arrays.Tensor):
            data_ptr = tell
        cycle = [Proxy(), Lazy(a=1), {Proxy(): 1}, Wrapped("float32", (4,))]
        cycle.append(cycle)
        arrays.gather(arrays.Tensor("float32", (512, 128)), arrays.indices((32,), 600))
        print(gc.isenabled())
    """
    result = check(source)
    assert (result.stdout, names(result)[1]) == ("True\n", "table")


def test_a_caller_that_keeps_the_gil_gets_the_rest_of_the_report(check):
    source = BUG.replace("cache, ids)", 'cache, ids, driver.ctypes.PyDLL("libcuda.so.1"))')
    result = check(source)
    assert names(result) == [None] * 3
    assert result.findings[0]["origin"]["value"] == 600


def test_another_thread_keeps_the_gil_for_long(check):
    source = """
        import arrays, ctypes, threading
        table, ids = arrays.Tensor("float32", (512, 128)), arrays.indices((32,), 600)
        explained = b"until grep -q notes $GPUGUARD_INTERNAL_DIR/*.rec; do sleep 0.05; done"
        class Driver:
            def __getattr__(self, name):
                if name == "cuLaunchKernel":
                    threading.Timer(0.1, ctypes.PyDLL(None).system, [explained]).start()
                return getattr(driver.cuda, name)
        arrays.gather(table, ids, Driver())
        print("went on")
    """
    result = check('os.environ["SIMCUDA_LAUNCH_LAG_MS"] = "300"\n' + textwrap.dedent(source))
    assert (result.stdout, names(result)) == ("went on\n", [None] * 3)


@pytest.mark.parametrize("keeps_locals", [False, True])
def test_variables_live_as_long_as_they_would(check, keeps_locals):
    source = f"""
        import arrays, weakref
        def step():
            table = arrays.Tensor("float32", (1, 1))
            watched = weakref.ref(table)
            kept = locals() if {keeps_locals} else {{}}
            arrays.gather(table, arrays.indices((1,), 0))
            del table
            print(watched() is not None, "watched" in kept)
        step()
    """
    result = check(source)
    assert (result.stdout, names(result)[1]) == (f"{keeps_locals} {keeps_locals}\n", "table")
