"""Runs cases from one module, and prints each one's result as a line of JSON.

    python run_cases.py MODULE [--bug] [--setenv NAME=VALUE] CASE...

A case with a `bug` parameter has a memory error when that is true, and is its own twin otherwise.
"""

import argparse
import importlib
import inspect
import json
import os
import time
import traceback


def run(case, bug):
    start = time.time()
    try:
        outcome = {"result": case(bug) if inspect.signature(case).parameters else case()}
    except Exception:
        if bug:
            raise
        outcome = {"error": traceback.format_exc(limit=-6)}
    return {"case": case.__name__, "seconds": round(time.time() - start, 1), **outcome}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("module")
    parser.add_argument("--bug", action="store_true")
    parser.add_argument("--setenv", help="assigned before the import, as a script would")
    parser.add_argument("cases", nargs="+")
    options = parser.parse_intermixed_args()
    if options.setenv:
        name, value = options.setenv.split("=", 1)
        os.environ[name] = value
    module = importlib.import_module(options.module)
    for name in options.cases:
        os.environ["PYTEST_CURRENT_TEST"] = name  # gpuguard puts it in each finding
        print(json.dumps(run(getattr(module, name), options.bug)), flush=True)


if __name__ == "__main__":
    main()
