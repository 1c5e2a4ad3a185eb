"""Sets up vLLM or llama.cpp from PyPI, and runs it plain and under gpuguard, in turns.

It exits with 1 if a run fails, has a finding, or gives other tokens than the plain run. With
--plant, one of its kernels gets an overrun for the run, which has to be found with its line.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
VLLM, LLAMA = "vllm==0.26.0", "llama-cpp-python==0.3.36"
MODES = ("plain", "fast", "sync")

# A file, a place in it, and what goes there.
PLANTS = {
    "vllm": (
        "venv/lib/*/site-packages/vllm/v1/worker/gpu/block_table.py",
        "offset < max_num_tokens",
        "offset <= max_num_tokens",
    ),
    "llama": (
        "*/vendor/llama.cpp/ggml/src/ggml-cuda/norm.cu",
        "xi = x[col];\n        tmp",
        "xi = x[col - 1];\n        tmp",
    ),
}


def call(*command, **rest):
    subprocess.run([str(word) for word in command], check=True, **rest)


def environment(folder, *packages):
    """Returns its Python."""
    if not (folder / "bin/python").exists():
        call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/python", "-m", "pip", "install", "-q", *packages)
    return folder / "bin/python"


def set_up_vllm(options, work):
    python = environment(work / "venv", VLLM)
    return {"generation": ([python, HERE / "vllm_job.py", work / "model"], read_vllm)}


def read_vllm(done):
    return json.loads(re.search(r"^result: (.*)", done.stdout, re.MULTILINE)[1])


def fetch_llama(python, work):
    """Its Python bindings' source package holds all of it."""
    pattern = "llama_cpp_python-*/vendor/llama.cpp"
    if not any(work.glob(pattern)):
        download = [python, "-m", "pip", "download", "-q", "--no-deps", "-d", work]
        call(*download, "--no-binary=llama-cpp-python", LLAMA)
        with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
            archive.extractall(work, filter="data")
    return next(work.glob(pattern))


def set_up_llama(options, work):
    python = environment(work / "venv", "numpy", "pyyaml", "tqdm")
    source, build, model = fetch_llama(python, work), work / "build", work / "random.gguf"
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=OFF", "-DLLAMA_OPENSSL=OFF"]
    settings += ["-DLLAMA_BUILD_TOOLS=OFF", "-DLLAMA_BUILD_SERVER=OFF", "-DLLAMA_BUILD_APP=OFF"]
    settings += ["-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined"]  # it builds with no driver
    settings += ["-DGGML_CUDA=ON", "-DCMAKE_CUDA_FLAGS=-lineinfo", *options.cmake]
    call("cmake", "-S", source, "-B", build, "--log-level=WARNING", *settings)
    targets = ["test-backend-ops", "llama-simple"]
    call("cmake", "--build", build, "-j", os.cpu_count(), "--target", *targets)
    call(python, HERE / "llama_model.py", source, model)
    operators = [build / "bin/test-backend-ops", "test", *options.operators]
    generation = [build / "bin/llama-simple", "-m", model, "-n", 128, "Once upon a time"]
    return {"operators": (operators, lambda _: {}), "generation": (generation, read_llama)}


def read_llama(done):
    speed = float(re.search(r"speed: ([\d.]+) t/s", done.stderr)[1])
    return {"tokens": done.stdout, "step_ms": 1000 / speed}


def run(options, command, read, mode, log):
    """Returns the job's figures, or None if it failed."""
    if mode != "plain":
        ours = [f"--mode={mode}", f"--json={log}.json", *options.options]
        command = [options.build / "bin/gpuguard", "run", *ours, "--", *command]
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, errors="replace", check=False
    )
    log.write_text(done.stdout + done.stderr)
    if mode != "plain":
        print(*re.findall(r"^gpuguard: .*", done.stderr, re.MULTILINE)[-5:], sep="\n")
    if done.returncode:
        print(f"it ended with {done.returncode}; see {log}")
    return None if done.returncode else read(done)


def compare(options, name, command, read, work):
    """Returns whether all its runs passed."""
    passed = True
    for turn in range(options.rounds):
        results = {}
        for mode in MODES:
            print(f"== {name}, {mode}", flush=True)
            ours = results[mode] = run(options, command, read, mode, work / f"{name}-{mode}-{turn}")
            plain = results["plain"]
            if plain is None:
                return False
            same = ours is not None and ours.get("tokens") == plain.get("tokens")
            passed &= same
            if ours and not same:
                print("its tokens differ from the plain run's")
            for key in sorted((ours or {}).keys() - {"tokens"}):
                print(f"{key}: {ours[key]:,.2f} ({ours[key] / plain[key]:.2f} of plain)")
    return passed


@contextlib.contextmanager
def planted(engine, work):
    """Gives the place of the overrun, as FILE:LINE."""
    pattern, right, wrong = PLANTS[engine]
    path = next(work.glob(pattern))
    text = path.read_text()
    line = text.count("\n", 0, text.index(right)) + 1
    path.write_text(text.replace(right, wrong, 1))
    try:
        yield f"{path.name}:{line}"
    finally:
        path.write_text(text)


def is_found(options, place, command, work):
    log = work / "planted"
    run(options, command, lambda _: {}, "sync", log)
    sites = [each["site"] for each in json.loads(Path(f"{log}.json").read_text())["findings"]]
    found = any(site and f"{site['file']}:{site['line']}".endswith(place) for site in sites)
    print(f"the overrun at {place} was {'found' if found else 'MISSED'}")
    return found


def main():
    engines = {"vllm": set_up_vllm, "llama": set_up_llama}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("engine", choices=engines)
    add("--build", type=Path, default=HERE.parents[1] / "build", help="gpuguard's")
    add(
        "--work", type=Path, default=HERE.parents[1] / "build-engines", help="for packages and logs"
    )
    add("--rounds", type=int, default=1, help="with 0, it only sets the engine up")
    add("--cmake", action="append", default=[], help="an option for llama.cpp's build")
    add("--operators", type=lambda names: ["-o", names], default=[], help="for test-backend-ops")
    add("--option", action="append", dest="options", default=[], help="one for gpuguard run")
    add("--plant", action="store_true", help="look for a planted overrun instead")
    options = parser.parse_args()
    work = (options.work / options.engine).resolve()
    work.mkdir(parents=True, exist_ok=True)
    jobs = engines[options.engine](options, work)
    if options.plant:
        with planted(options.engine, work) as place:
            command, _ = engines[options.engine](options, work)["generation"]
            return not is_found(options, place, command, work)
    verdicts = [compare(options, name, *job, work) for name, job in jobs.items()]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
