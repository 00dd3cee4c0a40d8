"""Runs the standard's node tests through onnxc.backend, and checks the list of known failures.

given   as the standard wrote them
folded  with every input made a constant
open    with the dimensions of every input of rank 2 or more left open
"""

import argparse
import os
import re
import sys
import tempfile
import tomllib
import zlib
from collections import Counter
from pathlib import Path

import pebble
from node_cases import MODES, all_cases, outcome

KNOWN_FAILURES = Path(__file__).with_name("known_failures.toml")
SECONDS_PER_TEST = 300
TESTS_PER_WORKER = 200  # a process never unloads the modules that it has run


def share(text):
    part, parts = map(int, text.split("/"))
    if not 1 <= part <= parts:
        raise ValueError(text)
    return part, parts


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-k", "--filter", type=re.compile, default="", help="a regular expression for test names")
    add("-m", "--mode", choices=MODES, action="append", help="may be repeated; by default, all")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="worker processes")
    add("--share", type=share, default="1/1", metavar="K/N", help="the K-th of N fixed shares")
    add("-v", "--verbose", action="store_true", help="show whole messages, and known failures")
    return parser.parse_args(argv)


def known_failures(path):
    """The outcome that is expected of each listed test, by name and mode."""
    known = {}
    for entry in tomllib.loads(path.read_text()).get("failure", []):
        if entry["outcome"] not in ("refused", "wrong") or not entry["reason"]:
            sys.exit(f"{path}: an entry needs a reason, and the outcome 'refused' or 'wrong'")
        for mode in entry.get("modes", MODES):
            known |= {(name, mode): entry["outcome"] for name in entry["tests"]}
    return known


def outcomes(runs, jobs, run=outcome):
    """A test that kills its worker, hangs or raises a stray exception has crashed."""
    with pebble.ProcessPool(jobs, TESTS_PER_WORKER) as pool:
        for future in [pool.schedule(run, each, timeout=SECONDS_PER_TEST) for each in runs]:
            try:
                yield future.result()
            except Exception as error:
                yield "crashed", f"{error!r}\n{getattr(error, 'traceback', '')}"


def report(runs, results, known, verbose=False):
    """Prints the outcomes, and gives the number that the list does not expect."""
    counts, surprises = {mode: Counter() for _, mode in runs}, 0
    for (case, mode), (kind, why) in zip(runs, results, strict=True):
        counts[mode]["random" if case.is_random else kind] += 1
        expected = known.get((case.name, mode), "passed")
        surprises += kind != expected
        if kind != expected or (verbose and kind != "passed"):
            listed = "" if expected == "passed" else f" (listed as {expected})"
            shown = why if verbose else " ".join(why.split())[:200]
            print(f"{kind.upper():8}{case.name} [{mode}]{listed} {shown}", flush=True)
    for mode, count in counts.items():
        total = count.total() - count["random"]
        failures = ", ".join(f"{count[kind]} {kind}" for kind in ("refused", "wrong", "crashed"))
        print(
            f"{mode:7}{count['passed']} of {total} passed ({count['passed'] / max(total, 1):.2%}); "
            f"{failures}; {count['random']} with random outputs not counted"
        )
    return surprises


def main(argv=None):
    options = parse_arguments(argv)
    cases, known = all_cases(), known_failures(KNOWN_FAILURES)
    if absent := sorted({name for name, _ in known} - {case.name for case in cases}):
        print(f"listed, but not in the installed onnx: {', '.join(absent)}")
    part, parts = options.share
    runs = [
        (case, mode)
        for mode in dict.fromkeys(options.mode or MODES)
        for case in cases
        if options.filter.search(case.name) and zlib.crc32(case.name.encode()) % parts == part - 1
    ]
    if not runs:
        sys.exit("no test matches")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("ONNXC_CACHE_DIR", cache)
        surprises = report(runs, outcomes(runs, options.jobs), known, options.verbose)
    if surprises:
        sys.exit(f"{surprises} outcome(s) differ from {KNOWN_FAILURES.name}")


if __name__ == "__main__":
    main()
