"""Includes point down within each half, in the order of docs/architecture.md."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "src"
LAYERS = {
    "library": "hooks checks evidence heap model stacks record driver base",
    "program": "cli report diagnose",
}


@pytest.mark.parametrize("half", LAYERS)
def test_includes_point_down(half):
    order = LAYERS[half].split()
    assert sorted(folder.name for folder in (SOURCE / half).iterdir()) == sorted(order)
    upward = [
        f"{file.relative_to(SOURCE)} includes {target}/"
        for rank, folder in enumerate(order)
        for file in (SOURCE / half / folder).rglob("*.*")
        for target in re.findall(r'#include "(\w+)/', file.read_text())
        if target not in (*order[rank:], "common")
    ]
    assert upward == []
