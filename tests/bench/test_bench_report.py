"""The benchmark's verdicts and generated documents, from made-up timings."""

import shutil
from xml.etree import ElementTree

from bench_report import DOCS, Results, write_docs


def timings(job, **seconds):
    runs = {
        config: {"measurements": {job: {"median": value}}, "problems": []}
        for config, value in seconds.items()
    }
    return {"machine": "a card", "date": "a day", "groups": {job: runs}}


def row(text, start):
    return next((line for line in text.splitlines() if line.startswith("| " + start)), None)


def test_targets_are_met_or_missed():
    results = Results([timings("resnet", plain=0.05, fast=0.054, blocking=0.08, sync=0.104)])
    assert row(results.targets(), "ResNet-50: fast").endswith("| 1.08x | met |")
    assert row(results.targets(), "ResNet-50: sync").endswith("| 1.30x | **missed** |")
    assert row(results.times(), "fast |").startswith("| fast |  | 54.0 (1.08x) |")


def test_a_run_with_a_problem_meets_nothing():
    data = timings("resnet", plain=0.05, fast=0.05)
    data["groups"]["resnet"]["fast"]["problems"].append("exit status 86")
    results = Results([data])
    assert row(results.targets(unmeasured=True), "ResNet-50: fast").endswith("not measured |")
    assert "exit status 86 (resnet/fast)" in results.remarks()


def test_no_ratio_spans_two_runs():
    results = Results([timings("resnet", plain=0.05), timings("resnet", fast=0.05)])
    assert results.slowdown("fast", "resnet") is None


def test_growth_is_not_flat():
    samples = [{"launches": n, "host": n << 20, "directory": 4096} for n in (1, 2, 3)]
    data = timings("soak", fast=1)
    data["groups"]["soak"]["fast"]["samples"] = samples
    targets = Results([data]).targets()
    assert "missed" in row(targets, "Host memory")
    assert row(targets, "Run directory").endswith("| met |")


def test_documents_are_rewritten_in_place(tmp_path):
    shutil.copy(DOCS / "performance.md", tmp_path)
    write_docs(Results([timings("mlp", plain=0.01, fast=0.0777)]), tmp_path)
    write_docs(Results([timings("mlp", plain=0.01, fast=0.012, sanitizer=0.2)]), tmp_path)
    page = (tmp_path / "performance.md").read_text()
    assert "12.0 (1.20x)" in page
    assert "77.7" not in page
    assert "## Method" in page
    labels = [element.text for element in ElementTree.parse(tmp_path / "performance.svg").iter()]
    assert {"1.20x", "20.0x", "compute-sanitizer"} <= set(labels)
