"""The benchmark's verdicts and generated documents, from made-up timings."""

import shutil
from xml.etree import ElementTree

import pytest
from bench_catalogue import CONFIGS
from bench_report import ROOT, everything, step_times, targets, write_docs
from bench_results import Results


def timings(job, statistic="median", **seconds):
    runs = {
        config.replace("_", "-"): {"measurements": {job: {statistic: value}}, "problems": []}
        for config, value in seconds.items()
    }
    return {"machine": "a card", "date": "a day", "groups": {job: runs}}


def row(text, start):
    return next((line for line in text.splitlines() if line.startswith("| " + start)), None)


def part(page, name):
    return page.read_text().split(f"<!-- begin {name} -->")[1].split("<!-- end")[0]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("README.md", "docs/performance.md", "docs/performance.svg"):
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def test_targets_are_met_or_missed():
    results = Results([timings("mlp", plain=0.05, fast=0.052, blocking=0.08, sync=0.104)])
    assert row(targets(results), "Small MLP: fast").endswith("| 1.04x | met |")
    assert row(targets(results), "Small MLP: sync").endswith("| 1.30x | **missed** |")
    assert row(step_times(results, CONFIGS), "fast |") == "| fast | 52.0 (1.04x) |"


def test_copies_are_compared_with_their_absence():
    data = timings("resnet", plain=0.05, fast=0.055, fast_no_copies=0.052, fast_budget=0.054)
    runs = data["groups"]["resnet"]
    runs["fast"] |= {"start_seconds": 7.5, "coverage": {"checkable_launches": 9}}
    runs["fast"]["coverage"]["checked_launches"] = 0
    runs["fast-no-copies"]["start_seconds"] = 6
    text = targets(Results([data]))
    assert row(text, "ResNet-50: added by copies, fast |").endswith("| 0.060x | met |")
    assert row(text, "ResNet-50: added by copies, fast, --").endswith("| 0.040x | **missed** |")
    assert row(text, "ResNet-50: start").endswith("| 1.50 s | met |")
    assert row(text, "ResNet-50: launches checked").endswith("**missed** |")


def test_the_kernel_that_loses_most_comes_first():
    data = timings("kernels", plain=1, fast=1, fast_no_copies=1)
    runs = data["groups"]["kernels"]
    runs["plain"]["measurements"]["gather"] = {"median": 0.002}
    runs["fast"]["measurements"]["gather"] = {"median": 0.003}
    runs["fast"]["kernels"] = {"small": 30e-6, "large": 600e-6}
    runs["fast-no-copies"]["kernels"] = {"small": 10e-6, "large": 500e-6, "canaries": 5e-6}
    text = everything(Results([data]))
    assert text.splitlines()[2:6] == [
        "| All kernels | 630 | 515 | 115 | 1.22 |",
        "| large | 600 | 500 | 100 | 1.20 |",
        "| small | 30 | 10 | 20 | 3.00 |",
        "| canaries | 0 | 5 | -5 | 0.00 |",
    ]
    assert row(text, "fast |") == "| fast | 3.00 (1.50x) |"


def test_stalls_count_where_lengths_vary():
    data = timings("varied", "mean", plain=0.04, fast=0.06, fast_baseline=0.08)
    for run in data["groups"]["varied"].values():
        run["measurements"]["varied"]["median"] = 0.04
    verdict = row(targets(Results([data])), "Varied lengths: fast")
    assert verdict.endswith("| 1.50x (baseline build 2.00x) | **missed** |")


def test_the_card_must_fill_at_least_to_its_target():
    text = targets(Results([timings("fill", "share", fast=0.9, sync=0.74)]))
    assert row(text, "Card filled by 4.5 MiB tensors, fast").endswith("| 90.00% | met |")
    assert row(text, "Card filled by 4.5 MiB tensors, sync").endswith("**missed** |")


def test_a_run_with_a_problem_meets_nothing():
    data = timings("mlp", plain=0.05, fast=0.05)
    data["groups"]["mlp"]["fast"]["problems"].append("exit status 86")
    results = Results([data])
    assert row(targets(results), "Small MLP: fast") is None
    assert "exit status 86 (mlp/fast)" in results.remarks()


def test_no_ratio_spans_two_runs():
    results = Results([timings("resnet", plain=0.05), timings("resnet", fast=0.05)])
    assert results.slowdown("fast", "resnet") is None


def test_growth_is_not_flat():
    samples = [{"launches": n, "host": n << 20, "directory": 4096} for n in (1, 2, 3)]
    data = timings("soak", fast=1)
    data["groups"]["soak"]["fast"]["samples"] = samples
    text = targets(Results([data]))
    assert "missed" in row(text, "Host memory")
    assert row(text, "Run directory").endswith("| met |")


def test_documents_are_rewritten_in_place(root):
    write_docs(Results([timings("mlp", plain=0.01, fast=0.0777)]), root)
    write_docs(Results([timings("mlp", plain=0.01, fast=0.012, sanitizer=0.2)]), root)
    page = root / "docs/performance.md"
    assert "12.0 (1.20x)" in part(page, "times")
    assert "77.7" not in part(page, "times")
    assert "200 (20.0x)" in part(page, "thorough")
    assert "## Where the time goes" in page.read_text()
    labels = [element.text for element in ElementTree.parse(root / "docs/performance.svg").iter()]
    assert {"1.20x", "20.0x", "compute-sanitizer"} <= set(labels)


def test_the_readme_shows_the_worst_job(root):
    mlp = timings("mlp", plain=1, fast=1.1, fast_baseline=7.77, sync=2)
    write_docs(Results([mlp, timings("threads", "mean", plain=1, fast=1.4)]), root)
    cost = part(root / "README.md", "cost")
    assert row(cost, "Launch-bound MLP") == "| Launch-bound MLP | 1.10 | 2.00 |"
    assert row(cost, "Worst job") == "| Worst job | 1.40 (16 threads) | 2.00 (Small MLP) |"
    assert "7.77" not in cost + part(root / "docs/performance.md", "times")


def test_a_table_has_only_the_jobs_that_its_tools_ran(root):
    jobs = [timings("mlp", plain=1, fast=1.1), timings("matmul", plain=1, thorough=30)]
    write_docs(Results(jobs), root)
    times, thorough = (part(root / "docs/performance.md", name) for name in ("times", "thorough"))
    assert "Small MLP" in times
    assert "matmul" not in times
    assert "matmul" in thorough
    assert "Small MLP" not in thorough


def test_tables_without_new_figures_stay(root):
    write_docs(Results([timings("mlp", plain=0.01, fast=0.012)]), root)
    page = "docs/performance.md"
    for name in ("thorough", "calls"):
        assert part(root / page, name) == part(ROOT / page, name)


def test_no_results_change_nothing(root):
    results = Results([])
    write_docs(results, root)
    assert "|" not in everything(results)
    for path in root.rglob("*.*"):
        assert path.read_text() == (ROOT / path.relative_to(root)).read_text()
