"""Whole jobs, on a GPU and on the simulated driver: pytest-xdist, launchers and the wheel.

The kernel has the name and parameters of doctor's, which the simulated driver knows.
"""

import importlib.util
import os
import shutil
import sys
import xml.etree.ElementTree as ElementTree

import pytest

JOB = '''\
import ctypes, os, pytest

PTX = b"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry gpuguard_self_test(.param .u64 data, .param .u64 offset) {
    .reg .b64 %at, %offset;
    ld.param.u64 %at, [data];
    ld.param.u64 %offset, [offset];
    add.u64 %at, %at, %offset;
    st.global.u32 [%at], 1;
    ret;
}"""

def store(index):
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel, at = (ctypes.c_void_p() for _ in range(4))
    assert not cuda.cuInit(0)
    assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not cuda.cuCtxSetCurrent(context)
    assert not cuda.cuModuleLoadData(ctypes.byref(module), PTX)
    assert not cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"gpuguard_self_test")
    assert not cuda.cuMemAlloc_v2(ctypes.byref(at), ctypes.c_size_t(63 * 4))
    offset = ctypes.c_uint64(4 * index)
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(at), ctypes.addressof(offset))
    assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)  # launch
    assert not cuda.cuCtxSynchronize()

@pytest.mark.parametrize("index", range(7))
def test_inside(index):
    store(index)

def test_last():
    store(int(os.environ["LAST"]))

if __name__ == "__main__":
    test_last()
'''
LAUNCH_LINE = JOB[: JOB.index("# launch")].count("\n") + 1
BUG, FIXED = {"LAST": "63"}, {"LAST": "62"}


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def job(shell, request):
    if request.param == "sim":
        shell.environment |= shell.simulated()
    shell.write("test_job.py", JOB)
    return [sys.executable, "test_job.py"]


def test_pytest_with_four_workers(shell, job):
    command = [sys.executable, "-m", "pytest", "-n", "4", "test_job.py"]
    done = shell.run(command, "--junit=out.xml", "--sarif=out.sarif", env=BUG)
    assert done.returncode == 86, done.stdout + done.stderr
    (case,) = ElementTree.parse(shell.directory / "out.xml").findall(".//testcase[failure]")
    where = (case.get("name"), case.get("file"), case.get("line"))
    assert where == ("test_last", "test_job.py", str(LAUNCH_LINE))
    (result,) = shell.json("out.sarif")["runs"][0]["results"]
    assert "test_job.py::test_last" in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == LAUNCH_LINE
    assert shell.run(command, env=FIXED).returncode == 0


def assert_two_ranks_merged(shell, done):
    assert done.returncode == 86, done.stdout + done.stderr
    assert done.stderr.count("gpuguard: out-of-bounds write in kernel") == 1
    (finding,) = shell.json()["findings"]
    assert sorted(each["rank"] for each in finding["occurrences"]) == [0, 1]


def test_torchrun(shell, job):
    if not importlib.util.find_spec("torch"):
        pytest.skip("no PyTorch")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", job[1]]
    assert_two_ranks_merged(shell, shell.run(command, env=BUG))
    assert shell.run(command, env=FIXED).returncode == 0


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
def test_mpirun(shell, job):
    mpirun = ["mpirun", "-n", "2"]
    shell.environment["OMPI_MCA_rmaps_base_oversubscribe"] = "1"
    shell.environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    assert_two_ranks_merged(shell, shell.run([*mpirun, *job], env=BUG))
    assert shell.run([*mpirun, *job], env=FIXED).returncode == 0

    each_rank = [shell.program, "run", "--run-dir=runs", "--error-exitcode=0", "--"]
    shell.must(*mpirun, *each_rank, *job, env=BUG)
    assert_two_ranks_merged(shell, shell.report("runs"))


@pytest.mark.skipif(not os.environ.get("GPUGUARD_TEST_WHEEL"), reason="no GPUGUARD_TEST_WHEEL")
def test_wheel_in_a_fresh_environment(shell, job):
    wheel = os.path.abspath(os.environ["GPUGUARD_TEST_WHEEL"])
    shell.must(sys.executable, "-m", "venv", "--without-pip", "venv")
    shell.must(sys.executable, "-m", "pip", "--python=venv/bin/python", "install", wheel)
    shell.program = shell.directory / "venv/bin/gpuguard"
    assert shell.run(job, env=BUG).returncode == 86
    assert shell.json()["findings"][0]["offset"] == 252
    assert shell.run(job, env=FIXED).returncode == 0


@pytest.mark.gpu
def test_doctor(shell):
    printed = shell.must(shell.program, "doctor")
    print(printed)
    assert "a planted overrun was caught" in printed
    assert "its decoded address and size are the planted ones" in printed
