#!/usr/bin/env python3
"""Turns the benchmark's JSON into the tables and the chart of docs/performance.md."""

import argparse
import json
import math
import re
from pathlib import Path

from bench_workers import CONFIGS

DOCS = Path(__file__).resolve().parents[2] / "docs"
MODELS = {
    "transformer": "Transformer",
    "resnet": "ResNet-50",
    "mlp": "Small MLP",
    "decode": "Decoding",
    "graph": "Graph replay",
    "matmul": "Triton matmul",
}
LOOPS = {
    "launch": "Launch",
    "allocate": "Allocation",
    "allocate-async": "Stream-ordered allocation",
}
FEW, MANY = 10_000, 100_000
LOOP_REQUESTS = [f"{loop}:{live}" for live in (FEW, MANY) for loop in LOOPS]
LARGE = ("transformer", "resnet")
FLAT_MIB = 1


def table(header, rows):
    """Leaves out the rows that have no figure, and so perhaps the whole table."""
    rows = [row for row in rows if any(row[1:])]
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def ratio(value, base):
    return value / base if value and base else None


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


class Results:
    """A later file replaces an earlier one's groups whole, so no ratio ever spans two runs."""

    def __init__(self, files):
        self.groups, self.sources = {}, {}
        for data in files:
            self.groups |= data["groups"]
            self.sources |= dict.fromkeys(data["groups"], f"{data['machine']}, {data['date']}")

    def runs(self):
        return [(g, config, run) for g, runs in self.groups.items() for config, run in runs.items()]

    def value(self, group, config, key):
        """Figures of a run that had a problem do not count."""
        run = self.groups.get(group, {}).get(config)
        return run.get(key) if run and not run["problems"] else None

    def seconds(self, config, request):
        for group in self.groups:
            if entry := (self.value(group, config, "measurements") or {}).get(request):
                return entry.get("median")
        return None

    def slowdown(self, config, request, base="plain"):
        return ratio(self.seconds(config, request), self.seconds(base, request))

    def by_config(self, columns, cell):
        rows = [[CONFIGS[c][0], *(cell(c, column) for column in columns)] for c in CONFIGS]
        return table(["", *columns.values()], rows)

    def times(self):
        def model(config, job):
            seconds, times = self.seconds(config, job), self.slowdown(config, job)
            suffix = f" ({figure(times)}x)" if times and config != "plain" else ""
            return figure(seconds * 1e3) + suffix if seconds else ""

        def loop(config, name):
            if name == "startup":
                seconds = self.seconds(config, name)
                return f"{seconds:.2f}" if seconds else ""
            pair = [self.seconds(config, f"{name}:{live}") for live in (FEW, MANY)]
            return " / ".join(figure(s * 1e6) if s else "-" for s in pair) if any(pair) else ""

        loops = {name: f"{title}, µs" for name, title in LOOPS.items()}
        tables = [
            self.by_config({job: f"{title}, ms" for job, title in MODELS.items()}, model),
            self.by_config(loops | {"startup": "Start-up, s"}, loop),
        ]
        return "\n\n".join(filter(None, tables))

    def memory(self):
        def cell(config, group):
            sizes = [self.value(group, config, key) for key in ("device_bytes", "host_bytes")]
            return " / ".join(f"{size / 2**30:.2f}" for size in sizes) if all(sizes) else ""

        groups = {job: MODELS[job] for job in LARGE} | {"small": "Small jobs", "loops": "Loops"}
        return self.by_config({g: f"{title}, GiB" for g, title in groups.items()}, cell)

    def each_target(self):
        """(what, measured or None, limit, unit, remark)"""
        for job, limit in {"transformer": 1.1, "resnet": 1.1, "mlp": 1.4, "graph": 1.1}.items():
            undumped = self.slowdown("fast-no-dump", job)
            remark = f" ({undumped:.2f}x with no core dump)" if undumped else ""
            yield f"{MODELS[job]}: fast to plain", self.slowdown("fast", job), limit, "x", remark
        for job in LARGE:
            value = self.slowdown("sync", job, "blocking")
            yield f"{MODELS[job]}: sync to CUDA_LAUNCH_BLOCKING=1", value, 1.25, "x", ""
        for mode in ("fast", "sync"):
            for job in LARGE:
                value = ratio(*(self.value(job, c, "device_bytes") for c in (mode, "plain")))
                yield f"{MODELS[job]}: device memory, {mode} to plain", value, 1.4, "x", ""
            ours, plain = (self.seconds(config, "startup") for config in (mode, "plain"))
            yield f"Added start-up, {mode}", ours and plain and ours - plain, 0.2, " s", ""
            for name, title in LOOPS.items():
                value = ratio(*(self.seconds(mode, f"{name}:{live}") for live in (MANY, FEW)))
                yield f"{title}, {mode}: {MANY:,} live to {FEW:,}", value, 1.5, "x", ""
        samples = self.value("soak", "fast", "samples")
        for key, title in {"host": "Host memory", "directory": "Run directory"}.items():
            growth, remark = None, ""
            if samples:
                growth = (max(sample[key] for sample in samples) - samples[0][key]) / 2**20
                remark = f" from launch {samples[0]['launches']:,} to {samples[-1]['launches']:,}"
            yield f"{title} growth, fast", growth, FLAT_MIB, " MiB", remark
        for job in (*LARGE, "mlp"):
            value = self.slowdown("thorough", job, "sanitizer")
            yield f"{MODELS[job]}: thorough to compute-sanitizer", value, 0.5, "x", ""
            value = self.slowdown("thorough-kernel", job, "sync")
            yield f"{MODELS[job]}: thorough on one kernel to sync", value, 1.3, "x", ""

    def targets(self, unmeasured=False):
        rows = []
        for what, value, limit, unit, remark in self.each_target():
            if value is not None:
                verdict = "met" if value <= limit else "**missed**"
                rows.append([what, f"{limit}{unit}", f"{value:.2f}{unit}{remark}", verdict])
            elif unmeasured:
                rows.append([what, f"{limit}{unit}", "", "not measured"])
        return table(["Target", "At most", "Measured", ""], rows)

    def origin(self):
        return "\n".join(
            f"Measured on {source}." for source in dict.fromkeys(self.sources.values())
        )

    def remarks(self):
        """Where the figures come from, and everything that qualifies them."""
        places = {}
        for group, source in self.sources.items():
            places.setdefault(f"Measured on {source}", []).append(group)
        for group, config, run in self.runs():
            skips = [m["skipped"] for m in run["measurements"].values() if "skipped" in m]
            sentences = [f"Left out: {reason}" for reason in run["problems"] + skips[:1]]
            coverage = run.get("coverage", {})
            sentences += [f"gpuguard noted: {note}" for note in coverage.get("notes", [])]
            if group != "loops" and coverage.get("canary_only"):
                share = coverage["canary_only"] / (coverage["canary_only"] + coverage["guarded"])
                sentences.append(f"{share:.1%} of the allocations had canaries only")
            for sentence in sentences:
                places.setdefault(sentence.rstrip("."), []).append(f"{group}/{config}")
        return "\n".join(f"- {text} ({', '.join(where)})." for text, where in places.items())

    def chart(self):
        """Bars of step time over plain, on a logarithmic scale."""
        colours = {
            "fast": "#1b7837",
            "blocking": "#999999",
            "sync": "#2166ac",
            "thorough": "#e08214",
            "sanitizer": "#b2182b",
        }
        bars = {job: {c: self.slowdown(c, job) for c in colours} for job in MODELS}
        longest = max([2, *(value for row in bars.values() for value in row.values() if value)])
        left, scale, y = 270, 400 / math.log(longest), 36
        parts = ['<text x="10" y="20">Step time as a multiple of plain, logarithmic scale</text>']
        for job, row in bars.items():
            if any(row.values()):
                parts.append(f'<text x="10" y="{y + 11}" font-weight="bold">{MODELS[job]}</text>')
                for config, value in ((c, value) for c, value in row.items() if value):
                    width = max(1, round(scale * math.log(value)))
                    name = ("gpuguard " if CONFIGS[config][1] else "") + CONFIGS[config][0]
                    parts += [
                        f'<text x="{left - 6}" y="{y + 11}" text-anchor="end">{name}</text>',
                        f'<rect x="{left}" y="{y}" width="{width}" height="13" '
                        f'fill="{colours[config]}"/>',
                        f'<text x="{left + width + 5}" y="{y + 11}">{figure(value)}x</text>',
                    ]
                    y += 17
                y += 12
        head = f'<svg xmlns="http://www.w3.org/2000/svg" width="730" height="{y}" '
        head += 'font-family="sans-serif" font-size="11">'
        background = '<rect width="100%" height="100%" fill="white"/>'
        return "\n".join([head, background, *parts, "</svg>\n"])


def write_docs(results, folder):
    page = folder / "performance.md"
    text = page.read_text()
    parts = {
        "chart": "![Step time of each job under each tool](performance.svg)\n\n" + results.origin(),
        "times": results.times(),
        "memory": results.memory(),
    }
    for name, body in parts.items():
        match = re.search(f"<!-- begin {name} -->\n(.*?)<!-- end {name} -->", text, re.DOTALL)
        if not match:
            raise SystemExit(f"{page} has lost its markers for the {name}")
        text = text[: match.start(1)] + body + "\n" + text[match.end(1) :]
    page.write_text(text)
    (folder / "performance.svg").write_text(results.chart())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+", help="from bench.py, the newest last")
    parser.add_argument("--docs", type=Path, default=DOCS)
    options = parser.parse_args()
    write_docs(Results(json.loads(path.read_text()) for path in options.json), options.docs)
