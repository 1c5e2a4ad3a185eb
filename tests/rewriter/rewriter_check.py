"""Rewrites the kernels of any cubins and checks their copies, without a GPU.

    PYTHONPATH=tests/decoder python tests/rewriter/rewriter_check.py [--stride N] CUBIN...

Do not give it NVIDIA's closed libraries, whose licence forbids disassembly.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from decoder_listing import nvdisasm
from rewriter_code import REGISTER_COUNT, Cubin, Defect, read_copies, require, rewrite
from rewriter_lone import check_lone_accesses
from rewriter_paths import check_paths, check_surroundings, check_tables
from rewriter_timing import Distances, check_scoreboards, slow_operations
from rewriter_views import check_views
from rewriter_warp import check_verdicts
from rewriter_watch import check_watching


def check_whole_file(kernel):
    result = nvdisasm(kernel.facts.path)
    require(result.returncode == 0 and not result.stderr, f"it is no cubin: {result.stderr}")


class Checker:
    def __init__(self, probe, launches, checks_shared=False, checks_views=False, watches=False):
        self.probe, self.launches, self.checks_shared = probe, launches, checks_shared
        self.variables = ["CHECKS_SHARED=1"] * checks_shared + ["CHECKS_VIEWS=1"] * checks_views
        self.variables += ["WATCHES=1"] * watches
        self.counts, self.defects = Counter(), []
        self.distances = defaultdict(Distances)  # by architecture
        self.slow = defaultdict(set)

    def check_module(self, path, module, chosen, folder):
        """Returns the kernels. The disassembler takes long to start, so it reads all their new
        instructions at once, and only one copy as a whole file."""
        kernels, refusals = rewrite(self.probe, path, module, chosen, folder, self.variables)
        self.counts.update(f"refused: {why}" for why in refusals)
        read_copies(kernels, folder)
        for kernel in kernels:
            self.slow[module.architecture] |= slow_operations(kernel)
        for kernel in kernels:
            try:
                if kernel is kernels[0]:
                    check_whole_file(kernel)
                    self.counts["copies read as whole files"] += 1
                self.check_kernel(kernel)
            except Defect as defect:
                self.defects.append(f"{defect}\n  in {path}: {kernel.name}")
        return kernels

    def check_kernel(self, kernel):
        architecture, counts = kernel.module.architecture, self.counts
        counts[f"kernels for sm_{architecture}"] += 1
        diversions = check_paths(kernel)
        groups = [group for group in diversions if group.sites]
        was, now = (
            each.number(kernel.name, REGISTER_COUNT) for each in (kernel.module, kernel.cubin)
        )
        counts.update(
            {
                "instructions": len(kernel.original),
                "accesses": kernel.facts.accesses,
                "checks": len(groups),
                "checks that borrow a predicate": sum(group.borrows for group in groups),
                "checks that spill": sum(group.spills for group in groups),
                "kernels that borrow": any(group.borrows for group in groups),
                "kernels that spill": any(group.spills for group in groups),
                "kernels with 255 registers": was == 255,
                "kernels with more registers": now > was,
            }
        )
        counts.update([f"gap: {kernel.facts.gap}"] * bool(kernel.facts.gap))
        checked = set().union(*(group.sites for group in groups))
        counts.update(
            "unchecked: " + re.sub(r"(?<=[RP])\d+|\+-?0x\w+|^@\S+ ", "", each.form.text)
            for each in kernel.original
            if each.form.is_access and each.index not in checked
        )
        self.distances[architecture].note(kernel, self.slow[architecture])
        check_tables(kernel)
        check_surroundings(kernel)
        check_scoreboards(kernel, self.slow[architecture])
        counts["bad accesses judged"] += check_verdicts(kernel, diversions, self.launches)
        counts.update(check_views(kernel, groups, self.launches))
        counts.update(check_watching(kernel, groups, self.launches))
        counts.update(check_lone_accesses(kernel, diversions, self.launches, self.checks_shared))

    def all_defects(self):
        return self.defects + [
            f"sm_{architecture}: {text}"
            for architecture, distances in self.distances.items()
            for text in distances.too_short()
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cubins", nargs="+", type=Path, metavar="CUBIN")
    parser.add_argument("--stride", type=int, default=1, help="take every N-th kernel")
    parser.add_argument("--launches", type=int, default=1, help="to interpret for each kernel")
    parser.add_argument("--probe", default="build/programs/rewriter_probe")
    parser.add_argument("--shared", action="store_true", help="check shared memory too")
    parser.add_argument("--views", action="store_true", help="and views")
    parser.add_argument("--watch", action="store_true", help="as for init and streams")
    options = parser.parse_args()
    checker = Checker(options.probe, options.launches, options.shared, options.views, options.watch)
    skip = 0
    try:
        for path in options.cubins:
            module, known = Cubin(path.read_bytes()), len(checker.defects)
            kernels = module.kernels()
            if chosen := kernels[skip :: options.stride]:
                with tempfile.TemporaryDirectory() as folder:
                    checker.check_module(path, module, chosen, Path(folder))
            skip = (skip - len(kernels)) % options.stride
            print(
                *checker.defects[known:],
                sep="\n",
                end="\n" * (known < len(checker.defects)),
                flush=True,
            )
    finally:
        print(*checker.all_defects()[len(checker.defects) :], sep="\n")
        for what, count in sorted(checker.counts.items()):
            print(f"{count:10} {what}")
    return bool(checker.all_defects())


if __name__ == "__main__":
    sys.exit(main())
