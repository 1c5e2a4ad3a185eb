"""The process under gpuguard. It reads tasks and says what it does, both as lines of JSON.

sweep_worker.py OPERATORS SEED DEADLINE

OPERATORS is a Python file like opinfo_operators.py. DEADLINE is a value of time.monotonic().
"""

import itertools
import json
import os
import runpy
import sys
import time
import zlib
from types import SimpleNamespace

END = object()


def run_task(operators, task, seed, deadline, say):
    """Returns the number of the first sample that is left, or None if there is none."""
    name, dtype = task["operator"], task["dtype"]
    samples = operators.samples(name, dtype)
    for index in itertools.count():
        if index == task["start"] + task["count"] or time.monotonic() >= deadline:
            return max(index, task["start"])
        label = f"{name}:{dtype}:{index}"
        # gpuguard records this with a finding.
        os.environ["PYTEST_CURRENT_TEST"] = label
        say(began=label)
        # A sample's values do not depend on which of the others ran.
        operators.seed(zlib.crc32(f"{seed}:{label}".encode()))
        try:
            sample = next(samples, END)
            wanted = sample is not END and index >= task["start"]
            backward = wanted and operators.run(name, sample)
            outcome = {"ran": label, "backward": backward} if wanted else {}
        except Exception as error:
            sample = None
            outcome = {"raised": label, "error": f"{type(error).__name__}: {error}"[:300]}
        # Brings a late finding to its own sample. It raises if the context has died.
        operators.wait()
        if outcome:
            say(**outcome)
        if sample is END:
            return None


def main():
    path, seed, deadline = sys.argv[1:]
    # What the operators print must not get between the lines.
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def say(**message):
        print(json.dumps(message), file=channel)

    say(pid=os.getpid())
    operators = SimpleNamespace(**runpy.run_path(path))
    say(catalog=operators.catalog())
    for line in sys.stdin:
        say(left=run_task(operators, json.loads(line), seed, float(deadline), say))


if __name__ == "__main__":
    main()
