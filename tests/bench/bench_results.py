"""Looks figures up in the benchmark's JSON, and compares them with the project's targets."""

from typing import NamedTuple

from bench_catalogue import BUDGET, CONFIGS, FEW, JOBS, LOOPS, MANY, NO_COPIES, TRAINING

LARGE = ("transformer", "varied", "resnet")
FAST_LIMITS = {
    "transformer": 1.1,
    "resnet": 1.1,
    "serve": 1.15,
    "compiled": 1.15,
    "matmul": 1.15,
    "varied": 1.15,
    "generate": 1.15,
    "decode": 1.15,
    "mlp": 1.1,
    "threads": 1.5,
    "graph": 1.2,
}
ADDED_LIMITS = {"fast": 0.07, BUDGET: 0.02}  # to the multiple that --rewrite=off takes
FLAT_MIB = 1


def ratio(value, base):
    return value / base if value and base else None


def difference(value, base):
    return value - base if value and base else None


class Target(NamedTuple):
    what: str
    value: float | None
    limit: float
    unit: str = "x"
    remark: str = ""
    at_least: bool = False

    def met(self):
        return self.value >= self.limit if self.at_least else self.value <= self.limit


class Results:
    """A later file replaces an earlier one's jobs whole, so no ratio ever spans two runs."""

    def __init__(self, files):
        self.groups, self.sources = {}, {}
        for data in files:
            self.groups |= data["groups"]
            self.sources |= dict.fromkeys(data["groups"], f"{data['machine']}, {data['date']}")

    def runs(self):
        return [(j, config, run) for j, runs in self.groups.items() for config, run in runs.items()]

    def value(self, job, config, key):
        """Figures of a run that had a problem do not count."""
        run = self.groups.get(job, {}).get(config)
        return run.get(key) if run and not run["problems"] else None

    def measurement(self, config, job, case=None):
        return (self.value(job, config, "measurements") or {}).get(case or job, {})

    def seconds(self, config, job, case=None):
        return self.measurement(config, job, case).get(JOBS[job].statistic)

    def loop_seconds(self, config, loop):
        """With few and with many allocations live."""
        return [self.seconds(config, "loops", f"{loop}:{live}") for live in (FEW, MANY)]

    def slowdown(self, config, job, base="plain", case=None):
        return ratio(self.seconds(config, job, case), self.seconds(base, job, case))

    def checked_percent(self, config, job):
        coverage = self.value(job, config, "coverage") or {}
        checkable = coverage.get("checkable_launches")
        return 100 * coverage["checked_launches"] / checkable if checkable else None

    def kernel_seconds(self, job):
        """Each kernel's name, and its time in a step with copies and without; worst loss first."""
        ours, base = (self.value(job, config, "kernels") for config in ("fast", NO_COPIES))
        names = ours | base if ours and base else {}
        rows = [(name, ours.get(name, 0), base.get(name, 0)) for name in names]
        return sorted(rows, key=lambda row: row[2] - row[1])

    def memory_ratio(self, config, job):
        return ratio(*(self.value(job, each, "device_bytes") for each in (config, "plain")))

    def filled_percent(self, config):
        share = self.measurement(config, "fill").get("share")
        return share and share * 100

    def time_targets(self):
        def target(job, config, base, name, limit):
            before = self.slowdown(f"{config}-baseline", job, base)
            remark = f" (baseline build {before:.2f}x)" if before else ""
            value = self.slowdown(config, job, base)
            return Target(f"{JOBS[job].title}: {name}", value, limit, remark=remark)

        for job, limit in FAST_LIMITS.items():
            yield target(job, "fast", "plain", "fast to plain", limit)
        for job in TRAINING:
            yield target(job, NO_COPIES, "plain", "--rewrite=off to plain", 1.05)
            yield target(job, "checks", "plain", "init and streams to plain", 2)
            yield target(job, "fast-nan", "plain", "nan to plain", 1.5)
        for job in (*LARGE, "generate", "decode", "mlp"):
            yield target(job, "sync", "blocking", "sync to CUDA_LAUNCH_BLOCKING=1", 1.15)
        yield target("graph", "sync", "plain", "sync to plain", 1.5)
        for job in ("transformer", "resnet", "mlp"):
            yield target(job, "thorough", "sanitizer", "thorough to compute-sanitizer", 0.5)
            yield target(job, "all", "all-baseline", "all checks to the baseline's", 1)
            yield target(job, "races", "thorough", "races to thorough", 2)
            yield target(job, "thorough-kernel", "sync", "thorough on one kernel to sync", 1.3)

    def copy_targets(self):
        for job in TRAINING:
            title, base = JOBS[job].title, self.slowdown(NO_COPIES, job)
            for config, limit in ADDED_LIMITS.items():
                added = difference(self.slowdown(config, job), base)
                yield Target(f"{title}: added by copies, {CONFIGS[config].title}", added, limit)
            starts = (self.value(job, each, "start_seconds") for each in ("fast", NO_COPIES))
            yield Target(f"{title}: start added by copies", difference(*starts), 2, " s")
        for job in (*TRAINING, "matmul", "kernels"):
            what = f"{JOBS[job].title}: launches checked, outside NVIDIA's libraries"
            yield Target(what, self.checked_percent("fast", job), 99, "%", at_least=True)

    def memory_targets(self):
        yield Target(
            "Serving: device memory, fast to plain", self.memory_ratio("fast", "serve"), 1.2
        )
        extra = difference(*(self.value("mlp", each, "device_bytes") for each in ("fast", "plain")))
        yield Target("Small MLP: extra device memory", extra and extra / 2**30, 0.3, " GiB")
        for mode in ("fast", "sync"):
            for job in LARGE:
                what = f"{JOBS[job].title}: device memory, {mode} to plain"
                yield Target(what, self.memory_ratio(mode, job), 1.1)
            what = f"Card filled by 4.5 MiB tensors, {mode}"
            yield Target(what, self.filled_percent(mode), 88, "%", at_least=True)

    def scaling_targets(self):
        for mode in ("fast", "sync"):
            ours, plain = (self.seconds(config, "startup") for config in (mode, "plain"))
            yield Target(f"Added start-up, {mode}", difference(ours, plain), 0.2, " s")
            for loop, title in LOOPS.items():
                few, many = self.loop_seconds(mode, loop)
                yield Target(f"{title}, {mode}: {MANY:,} live to {FEW:,}", ratio(many, few), 1.5)
        samples = self.value("soak", "fast", "samples")
        for key, title in {"host": "Host memory", "directory": "Run directory"}.items():
            growth, remark = None, ""
            if samples:
                growth = (max(sample[key] for sample in samples) - samples[0][key]) / 2**20
                remark = f" from launch {samples[0]['launches']:,} to {samples[-1]['launches']:,}"
            yield Target(f"{title} growth, fast", growth, FLAT_MIB, " MiB", remark)

    def targets(self):
        kinds = (self.time_targets, self.copy_targets, self.memory_targets, self.scaling_targets)
        return [target for kind in kinds for target in kind()]

    def origin(self, jobs):
        sources = dict.fromkeys(self.sources[job] for job in jobs if job in self.sources)
        return "\n".join(f"Measured on {source}." for source in sources)

    def remarks(self):
        """Where the figures come from, and everything that qualifies them."""
        places = {}
        for job, source in self.sources.items():
            places.setdefault(f"Measured on {source}", []).append(job)
        for job, config, run in self.runs():
            skips = [m["skipped"] for m in run["measurements"].values() if "skipped" in m]
            sentences = [f"Left out: {reason}" for reason in run["problems"] + skips[:1]]
            coverage = run.get("coverage", {})
            sentences += [f"gpuguard noted: {note}" for note in coverage.get("notes", [])]
            if job != "loops" and coverage.get("canary_only"):
                share = coverage["canary_only"] / (coverage["canary_only"] + coverage["guarded"])
                sentences.append(f"{share:.1%} of the allocations had canaries only")
            for sentence in sentences:
                places.setdefault(sentence.rstrip("."), []).append(f"{job}/{config}")
        return "\n".join(f"- {text} ({', '.join(where)})." for text, where in places.items())
