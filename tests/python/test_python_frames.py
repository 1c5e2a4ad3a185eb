"""Python frames in reports. Each script frees a buffer twice; its own text starts on line 2."""

import pytest

DOUBLE_FREE = """
    def make():
        return driver.allocate()
    pointer = make()
    driver.free(pointer)
    driver.free(pointer)
"""


def own_frames(stack, borrowed=False):
    return [
        (frame["function"], frame["line"])
        for frame in stack
        if frame["language"] == "python" and not frame["framework"]
        if frame["borrowed"] == borrowed
    ]


def only_finding(result):
    assert [finding["kind"] for finding in result.findings] == ["double-free"]
    return result.findings[0]


@pytest.mark.parametrize(
    "how", [{}, {"preload": True}, {"flags": ["-I"]}], ids=["run", "preload", "isolated"]
)
def test_each_stack_starts_at_the_users_line(run, how):
    result = run(DOUBLE_FREE, status=86, **how)
    finding = only_finding(result)
    assert own_frames(finding["allocation"]["stack"]) == [("make", 3), ("<module>", 4)]
    assert own_frames(finding["allocation"]["free_stack"]) == [("<module>", 5)]
    assert own_frames(finding["stack"]) == [("<module>", 6)]
    assert finding["stack"][0]["file"].endswith("/script.py")
    assert "script.py:3" in result.stderr


def test_twin_is_silent(run):
    assert run("driver.free(driver.allocate())").findings == []


# CPython stores a string in one, two or four bytes a character.
@pytest.mark.parametrize(("folder", "function"), [("é", "größe"), ("訓練", "作る"), ("🙂 x", "𠮷")])
def test_names_outside_ascii(run, folder, function):
    result = run(DOUBLE_FREE.replace("make", function), name=f"{folder}/{folder}.py", status=86)
    frame = only_finding(result)["allocation"]["stack"][0]
    assert frame["function"] == function
    assert frame["file"].endswith(f"/{folder}/{folder}.py")


def test_path_that_is_not_utf8(run):
    result = run(DOUBLE_FREE, name="\udcff.py", status=86)
    assert only_finding(result)["stack"][0]["file"].endswith("/\ufffd.py")


def test_generators_coroutines_and_calls_from_c(run):
    source = """
        import asyncio
        def buffers():
            yield None
            yield driver.allocate()
        class Holder:
            def __init__(self):
                self.pointer = list(buffers())[1]
        async def release(pointer):
            await asyncio.sleep(0)
            driver.free(pointer)
        async def main():
            await release(pointer)
        pointer = Holder().pointer
        asyncio.run(main())
        driver.free(pointer)
    """
    allocation = only_finding(run(source, status=86))["allocation"]
    assert own_frames(allocation["stack"]) == [("buffers", 5), ("__init__", 8), ("<module>", 14)]
    assert own_frames(allocation["free_stack"]) == [("release", 11), ("main", 13), ("<module>", 15)]


def test_lines_are_right_once_the_interpreter_has_specialized(run):
    source = """
        class Holder:
            def __init__(self):
                self.pointer = driver.allocate()
        def cycle():
            pointer = Holder().pointer
            driver.free(pointer)
            return pointer
        for _ in range(300):
            pointer = cycle()
        driver.free(pointer)
    """
    allocation = only_finding(run(source, status=86))["allocation"]
    assert own_frames(allocation["stack"]) == [("__init__", 4), ("cycle", 6), ("<module>", 10)]
    assert own_frames(allocation["free_stack"]) == [("cycle", 7), ("<module>", 10)]


def test_each_thread_has_its_own_frames(run):
    source = """
        import threading
        def innocent():
            for _ in range(100):
                driver.free(driver.allocate())
        def guilty():
            pointer = driver.allocate()
            driver.cuda.cuMemFree_v2(pointer), driver.cuda.cuMemFree_v2(pointer)
        threads = [threading.Thread(target=work) for work in (innocent, innocent, guilty, innocent)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    finding = only_finding(run(source, status=86))
    assert own_frames(finding["allocation"]["stack"]) == [("guilty", 7)]
    assert own_frames(finding["stack"]) == [("guilty", 8)]


def test_deep_recursion_keeps_the_innermost_frames(run):
    source = """
        def descend(depth):
            return descend(depth - 1) if depth else driver.allocate()
        pointer = descend(800)
        driver.free(pointer), driver.free(pointer)
    """
    frames = own_frames(only_finding(run(source, status=86))["allocation"]["stack"])
    assert frames[:20] == [("descend", 3)] * 20


@pytest.mark.parametrize("pools", ["split", "keep"])
def test_autograd_thread_borrows_the_backward_call(run, pools):
    source = """
        import torch
        def gradient():
            global pointer
            pointer = driver.allocate()
        def step():
            torch.autograd._engine_run_backward(gradient)
        driver.start()
        step()
        torch.run_backward(lambda: driver.free(pointer))  # not through the hook: nothing is lent
        driver.free(pointer)
    """
    allocation = only_finding(run(source, f"--pools={pools}", status=86))["allocation"]
    assert own_frames(allocation["stack"]) == [("gradient", 5)]
    assert own_frames(allocation["stack"], borrowed=True) == [("step", 7), ("<module>", 9)]
    assert own_frames(allocation["free_stack"], borrowed=True) == []


def test_users_sitecustomize_runs_and_is_adapted(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import cupy; print(cupy.cuda.allocator(4).origin)")
    result = run(DOUBLE_FREE, status=86, PYTHONPATH=f"{tmp_path}:{tmp_path}/site-packages")
    assert result.stdout == "stream\n"
    assert own_frames(only_finding(result)["stack"]) == [("<module>", 6)]
