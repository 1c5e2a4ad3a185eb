#!/usr/bin/env python3
"""Turns the benchmark's JSON into the tables of docs/performance.md and README.md, and a chart."""

import argparse
import json
import math
import re
from pathlib import Path

from bench_catalogue import CONFIGS, JOBS, KERNELS, LOOPS
from bench_results import LARGE, Results

ROOT = Path(__file__).resolve().parents[2]
TIMED = (*LARGE, "mlp", "generate", "decode", "graph", "compiled", "serve", "matmul", "threads")
PUBLISHED = [name for name, config in CONFIGS.items() if not config.baseline]
EVERY_ACCESS = [name for name in PUBLISHED if CONFIGS[name].family in ("thorough", "sanitizer")]
GUARD_PAGES = [name for name in PUBLISHED if name not in EVERY_ACCESS]
WORST_KERNELS, NAME_LENGTH = 12, 150
README_JOBS = {
    "transformer": "12-layer transformer",
    "varied": "Transformer with varying lengths",
    "resnet": "ResNet-50",
    "generate": "Hugging Face `generate`",
    "mlp": "Launch-bound MLP",
}


def table(header, rows):
    """Leaves out the rows and columns that have no figure, and so perhaps the whole table."""
    rows = [row for row in rows if any(row[1:])]
    kept = [i for i in range(len(header)) if any(row[i] for row in rows)]
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(line[i] for i in kept) + " |" for line in lines)


def paragraphs(*texts):
    return "\n\n".join(filter(None, texts))


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def by_config(configs, columns, cell):
    """Leaves out a column that has only the plain figure, with nothing to compare it to."""
    others = [config for config in configs if config != "plain"]
    columns = {key: title for key, title in columns.items() if any(cell(c, key) for c in others)}
    rows = [[CONFIGS[c].title, *(cell(c, column) for column in columns)] for c in configs]
    return table(["", *columns.values()], rows)


def step_times(results, configs):
    def cell(config, name):
        job = "kernels" if name in KERNELS else name
        seconds, times = (
            results.seconds(config, job, name),
            results.slowdown(config, job, case=name),
        )
        suffix = f" ({figure(times)}x)" if times and config != "plain" else ""
        return figure(seconds * 1e3) + suffix if seconds else ""

    tables = []
    for statistic, unit in {"median": "ms", "mean": "mean ms"}.items():
        jobs = [job for job in TIMED if JOBS[job].statistic == statistic]
        tables.append(by_config(configs, {j: f"{JOBS[j].title}, {unit}" for j in jobs}, cell))
    tables.append(by_config(configs, {k: f"{title}, ms" for k, title in KERNELS.items()}, cell))
    return paragraphs(*tables)


def kernel_times(results, job):
    def row(name, ours, base):
        times = [f"{seconds * 1e6:,.0f}" for seconds in (ours, base, ours - base)]
        return [name[:NAME_LENGTH], *times, figure(ours / base) if base else "-"]

    kernels = results.kernel_seconds(job)
    total = ("All kernels", *(sum(kernel[i] for kernel in kernels) for i in (1, 2)))
    header = [f"{JOBS[job].title}, µs of a step", "With copies", "Without", "Added", "Multiple"]
    return table(header, [row(*each) for each in kernels and [total, *kernels[:WORST_KERNELS]]])


def call_times(results, configs):
    def cell(config, name):
        if name == "startup":
            seconds = results.seconds(config, name)
            return f"{seconds:.2f}" if seconds else ""
        pair = results.loop_seconds(config, name)
        return " / ".join(figure(s * 1e6) if s else "-" for s in pair) if any(pair) else ""

    columns = {name: f"{title}, µs" for name, title in LOOPS.items()}
    return by_config(configs, columns | {"startup": "Start-up, s"}, cell)


def memory(results, configs):
    def cell(config, job):
        if job == "fill":
            percent = results.filled_percent(config)
            return f"{percent:.1f}%" if percent else ""
        sizes = [results.value(job, config, key) for key in ("device_bytes", "host_bytes")]
        return " / ".join(f"{size / 2**30:.2f}" for size in sizes) if all(sizes) else ""

    columns = {
        job: f"{JOBS[job].title}, GiB" for job in (*LARGE, "mlp", "generate", "serve", "loops")
    }
    return by_config(configs, columns | {"fill": "Card filled by 4.5 MiB tensors"}, cell)


def targets(results):
    rows = [
        [
            target.what,
            f"{'at least' if target.at_least else 'at most'} {target.limit}{target.unit}",
            f"{target.value:.{3 if target.limit < 0.1 else 2}f}{target.unit}{target.remark}",
            "met" if target.met() else "**missed**",
        ]
        for target in results.targets()
        if target.value is not None
    ]
    left_out = len(results.targets()) - len(rows)
    return paragraphs(
        table(["Target", "Limit", "Measured", ""], rows),
        left_out and f"Targets not measured: {left_out}.",
    )


def everything(results):
    tables = (part(results, CONFIGS) for part in (step_times, call_times, memory))
    kernels = (kernel_times(results, job) for job in results.groups)
    return paragraphs(*kernels, *tables, targets(results), results.remarks())


def slowdowns(results, columns):
    """The README's table, which ends with the worst of all the jobs for each configuration."""

    def cell(config, job):
        times = results.slowdown(config, job)
        return figure(times) if times else ""

    def worst(config):
        times, job = max((results.slowdown(config, job) or 0, job) for job in TIMED)
        return f"{figure(times)} ({JOBS[job].title})" if times else ""

    rows = [[title, *(cell(c, job) for c in columns)] for job, title in README_JOBS.items()]
    return table(["", *columns.values()], [*rows, ["Worst job", *map(worst, columns)]])


def memory_sentence(results):
    ratios = [results.memory_ratio(mode, job) for mode in ("fast", "sync") for job in LARGE]
    worst = max(filter(None, ratios), default=None)
    return worst and (
        f"Peak device memory in the large training jobs was at most {worst:.2f} times plain."
    )


def chart(results):
    """Bars of step time over plain, on a logarithmic scale."""
    colours = {
        "fast": "#1b7837",
        "blocking": "#999999",
        "sync": "#2166ac",
        "thorough": "#e08214",
        "sanitizer": "#b2182b",
    }
    bars = {job: {c: results.slowdown(c, job) for c in colours} for job in TIMED}
    longest = max([2, *(value for row in bars.values() for value in row.values() if value)])
    left, scale, y = 270, 400 / math.log(longest), 36
    parts = ['<text x="10" y="20">Step time as a multiple of plain, logarithmic scale</text>']
    for job, row in bars.items():
        if any(row.values()):
            parts.append(f'<text x="10" y="{y + 11}" font-weight="bold">{JOBS[job].title}</text>')
            for config, value in ((c, value) for c, value in row.items() if value):
                width = max(1, round(scale * math.log(value)))
                name = ("gpuguard " if CONFIGS[config].options else "") + CONFIGS[config].title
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


def rewrite(page, parts):
    """Replaces what lies between each part's markers. An empty part keeps its older figures."""
    text = page.read_text()
    for name, body in parts.items():
        match = re.search(f"<!-- begin {name} -->\n(.*?)<!-- end {name} -->", text, re.DOTALL)
        if not match:
            raise SystemExit(f"{page} has lost its markers for the {name}")
        if body:
            text = text[: match.start(1)] + body + "\n" + text[match.end(1) :]
    page.write_text(text)


def write_docs(results, root):
    def part(body, jobs=TIMED):
        return body and paragraphs(body, results.origin(jobs))

    page = {
        "calls": part(call_times(results, PUBLISHED), ("loops", "startup")),
        "memory": part(
            memory(results, [c for c in GUARD_PAGES if c != "blocking"]), (*TIMED, "loops", "fill")
        ),
    }
    readme = {}
    if cost := slowdowns(results, {"fast": "`--mode=fast`", "sync": "Default (sync)"}):
        readme["cost"] = part(paragraphs(cost, memory_sentence(results)))
        page["times"] = part(step_times(results, GUARD_PAGES))
        page["chart"] = part("![Step time of each job under each tool](performance.svg)")
        (root / "docs/performance.svg").write_text(chart(results))
    if step_times(results, EVERY_ACCESS):
        tables = (each(results, ["plain", *EVERY_ACCESS]) for each in (step_times, memory))
        page["thorough"] = part(paragraphs(*tables))
    rewrite(root / "docs/performance.md", page)
    rewrite(root / "README.md", readme)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+", help="from bench.py, the newest last")
    parser.add_argument("--root", type=Path, default=ROOT, help="holds README.md and docs/")
    parser.add_argument("--print", action="store_true", help="print every table, and write nothing")
    options = parser.parse_args()
    results = Results(json.loads(path.read_text()) for path in options.json)
    if options.print:
        print(everything(results))
    else:
        write_docs(results, options.root)


if __name__ == "__main__":
    main()
