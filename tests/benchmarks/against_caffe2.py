"""Times the operator benchmark's cases in Doppio and in Caffe2, on one thread each.

Run it with a Python that has Caffe2 (PyTorch 1.10). The two take turns in short rounds, and a time
is the lowest of the rounds' medians. Close cases get more rounds at the end, in new memory. It
prints each case, slowest ratio last, and exits with 1 if Doppio is the slower in any. Cases that
Caffe2 cannot run are listed and left out.
"""

from __future__ import annotations

import argparse
import logging
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

logging.disable(logging.WARNING)  # Caffe2 warns, as it is imported, that it has no GPU

import torch  # noqa: E402
from caffe2.proto import caffe2_pb2  # noqa: E402
from caffe2.python import workspace  # noqa: E402
from google.protobuf import text_format  # noqa: E402

ROUNDS = 2  # each time that a case is loaded
CLOSE = 1.1  # a case below this ratio is loaded again


@dataclass
class Case:
    name: str
    ours: float = math.inf  # microseconds
    theirs: float = math.inf

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


class Doppio:
    """The operator benchmark, as `--serve` runs it."""

    def __init__(self, binary: str, folder: Path) -> None:
        self.folder = folder
        self.process = subprocess.Popen(
            [binary, f"--serve={folder}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, request: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return self.process.stdout.readline() or sys.exit(f"the benchmark ended on {request!r}")


def load_in_caffe2(folder: Path) -> None:
    workspace.ResetWorkspace()
    net = text_format.Parse((folder / "net.pbtxt").read_text(), caffe2_pb2.NetDef(name="net"))
    for name, value in np.load(folder / "inputs.npz").items():
        workspace.FeedBlob(name, value)
    workspace.C.create_net(net.SerializeToString(), True)
    workspace.C.run_net("net", 1, False)


def caffe2_round() -> float:
    """As MedianSeconds in operators.cc. The loop over the calls is in Caffe2, not in Python."""
    tries: list[float] = []
    calls, spent = 1, 0.0
    while spent < 0.012 or not tries:
        start = time.perf_counter()
        workspace.C.run_net("net", calls, False)
        seconds = time.perf_counter() - start
        spent += seconds
        if seconds < 400e-6:
            calls *= 2
        elif spent > 0.004:
            tries.append(seconds / calls)
    return 1e6 * statistics.median(tries)


def measure(case: Case, doppio: Doppio) -> None:
    doppio.ask(f"load {case.name}")
    load_in_caffe2(doppio.folder)
    for _ in range(ROUNDS):
        case.ours = min(case.ours, float(doppio.ask("time")))
        case.theirs = min(case.theirs, caffe2_round())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="//tests/benchmarks:operators")
    parser.add_argument("filter", nargs="?", default=".", help="a regular expression on names")
    parser.add_argument("--again", type=int, default=3, help="further loads of each close case")
    args = parser.parse_args()
    workspace.GlobalInit(["caffe2", "--caffe2_log_level=3"])
    torch.set_num_threads(1)

    cases = []
    with tempfile.TemporaryDirectory() as folder:
        doppio = Doppio(args.binary, Path(folder))
        for name in filter(re.compile(args.filter).search, doppio.ask("list").split()):
            case = Case(name)
            try:
                measure(case, doppio)
                cases.append(case)
            except RuntimeError as error:
                print(f"{name} is left out: {str(error).splitlines()[0][:150]}")
        for case in args.again * [case for case in cases if case.ratio < CLOSE]:
            measure(case, doppio)
        doppio.process.communicate()
    if not cases:
        sys.exit("there is no case to compare")

    print(f"{'case':72}{'doppio us':>10}{'caffe2 us':>11}{'ratio':>8}")
    for case in sorted(cases, key=lambda case: -case.ratio):
        print(f"{case.name:72}{case.ours:10.2f}{case.theirs:11.2f}{case.ratio:8.2f}")
    ratios = [case.ratio for case in cases]
    slower = sum(ratio < 1 for ratio in ratios)
    mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    print(f"{len(cases)} cases: geometric mean {mean:.2f}x, median {median:.2f}x, {slower} slower")
    return int(slower > 0)


if __name__ == "__main__":
    sys.exit(main())
