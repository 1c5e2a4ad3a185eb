"""Looks figures up in the benchmark's JSON, and compares them with the project's targets."""

from typing import NamedTuple

from bench_catalogue import FEW, JOBS, LOOPS, MANY

LARGE = ("transformer", "varied", "resnet")
FAST_LIMITS = {
    "serve": 1.15,
    "compiled": 1.15,
    "transformer": 1.05,
    "resnet": 1.05,
    "varied": 1.1,
    "generate": 1.15,
    "mlp": 1.12,
    "threads": 1.5,
    "graph": 1.1,
}
FLAT_MIB = 1


def ratio(value, base):
    return value / base if value and base else None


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

    def slowdown(self, config, job, base="plain"):
        return ratio(self.seconds(config, job), self.seconds(base, job))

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
        for job in (*LARGE, "generate", "mlp"):
            yield target(job, "sync", "blocking", "sync to CUDA_LAUNCH_BLOCKING=1", 1.15)
        yield target("graph", "sync", "plain", "sync to plain", 1.5)
        for job in ("transformer", "resnet", "mlp"):
            yield target(job, "thorough", "sanitizer", "thorough to compute-sanitizer", 0.5)
            yield target(job, "checks", "thorough", "init and streams to thorough", 1.5)
            yield target(job, "races", "thorough", "races to thorough", 2)
            yield target(job, "thorough-kernel", "sync", "thorough on one kernel to sync", 1.3)

    def memory_targets(self):
        yield Target(
            "Serving: device memory, fast to plain", self.memory_ratio("fast", "serve"), 1.2
        )
        for mode in ("fast", "sync"):
            for job in LARGE:
                what = f"{JOBS[job].title}: device memory, {mode} to plain"
                yield Target(what, self.memory_ratio(mode, job), 1.2)
            what = f"Card filled by 4.5 MiB tensors, {mode}"
            yield Target(what, self.filled_percent(mode), 88, "%", at_least=True)

    def scaling_targets(self):
        for mode in ("fast", "sync"):
            ours, plain = (self.seconds(config, "startup") for config in (mode, "plain"))
            yield Target(f"Added start-up, {mode}", ours and plain and ours - plain, 0.2, " s")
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
        return [*self.time_targets(), *self.memory_targets(), *self.scaling_targets()]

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
