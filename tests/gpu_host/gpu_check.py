#!/usr/bin/env python3
"""Checks and times Doppio on this GPU host. In the archive of tools/gpu_bundle, this is `run`.

The checks share the cores and the GPU, and then the benchmark has them alone. A step that fails or
runs out of time is reported, and the others go on.
"""

from __future__ import annotations

import argparse
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
SIMULATED = (BUNDLE / "simulated").exists()
CHECKS_SHARE = 0.55  # of the time


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str | Path]
    share: float  # of the time, at most


def checks() -> list[Step]:
    """In the order in which they start, so that a lack of time costs the least important."""
    tests = sorted(BUNDLE.glob("bin/*_test"))
    on_cuda = ["--gtest_filter=*/cuda", "--gtest_brief=1"]
    steps = [Step(f"test-{test.name}", [test, *on_cuda], 0.3) for test in tests]

    driver: list[str | Path] = [sys.executable, BUNDLE / "gpu_cases.py"]
    driver += [BUNDLE / "conformance/run", BUNDLE / "bin/doppio", "--device=cuda", "--jobs=2"]
    for family in sorted(BUNDLE.glob("conformance/cases/*/")):
        for suffix, flags in ("", []), ("-nooptimize", ["--", "--nooptimize"]):
            command = [*driver, f"--cases={family}", *flags]
            steps.append(Step(f"cases-{family.name}{suffix}", command, 0.4))

    # Some tests ask for more memory than there is, which is an error of the API.
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no"]
    sanitizer += ["--require-cuda-init=no"] if SIMULATED else []
    for tool in "memcheck", "racecheck", "synccheck":
        for test in tests:
            command = [*sanitizer, f"--tool={tool}", test, *on_cuda]
            steps.append(Step(f"{tool}-{test.name}", command, 0.25))
    return steps


def environment() -> dict[str, str]:
    # PyTorch's wheels bring cuBLAS and cuDNN, which a host may not have otherwise.
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib")
    libraries = [os.environ.get("LD_LIBRARY_PATH"), "/usr/local/cuda/lib64", *map(str, wheels)]
    return {
        **os.environ,
        "DOPPIO_REQUIRE_GPU": "1",
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "PATH": os.environ["PATH"] + os.pathsep + "/usr/local/cuda/bin",
        "PYTHONUNBUFFERED": "1",
    }


class Report:
    """A log for each step, and report.txt, which grows as they end."""

    def __init__(self, folder: Path, seconds: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.seconds = seconds
        self.start = time.monotonic()
        self.text = (folder / "report.txt").open("w", buffering=1)

    def say(self, text: str) -> None:
        for stream in sys.stdout, self.text:
            stream.write(text + "\n")
            stream.flush()

    def log(self, step: Step) -> Path:
        return self.folder / f"{step.name}.log"

    def run(self, step: Step, until: float) -> bool:
        """Runs the step, but not past that share of the time. Returns whether it passed."""
        began = time.monotonic()
        limit = min(step.share * self.seconds, self.start + until * self.seconds - began)
        self.log(step).write_text("")
        outcome = self.attempt(step, limit) if limit > 0 else "NO TIME"
        last = self.log(step).read_text(errors="replace").strip().rpartition("\n")[2]
        self.say(f"{outcome:<10}{time.monotonic() - began:4.0f} s  {step.name:<36}{last[:70]}")
        return outcome == "passed"

    def attempt(self, step: Step, limit: float) -> str:
        with self.log(step).open("w") as log:
            try:
                process = subprocess.Popen(
                    step.command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=environment(),
                    start_new_session=True,
                )
            except OSError as error:
                print(error, file=log)
                return "FAILED"
            try:
                return "FAILED" if process.wait(limit) else "passed"
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return "TIMED OUT"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="?", default="", help="a regular expression on their names")
    parser.add_argument("--report", type=Path, default=Path("doppio-gpu-report"), metavar="FOLDER")
    parser.add_argument("--seconds", type=float, default=560, help="for all steps together")
    options = parser.parse_args()

    report = Report(options.report, options.seconds)
    bench: list[str | Path] = [sys.executable, BUNDLE / "gpu_bench.py", BUNDLE / "bin/doppio"]
    benchmark = Step("benchmark", [*bench, "--rehearse"] if SIMULATED else bench, 1)
    steps = [step for step in [*checks(), benchmark] if re.search(options.steps, step.name)]
    if not steps:
        parser.error("no step has such a name")
    if SIMULATED:
        report.say("These programs run on the simulator. No GPU is used, and times mean nothing.")
    until = CHECKS_SHARE if benchmark in steps else 1
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(
            pool.map(lambda s: report.run(s, until), (s for s in steps if s != benchmark))
        )
    if benchmark in steps:
        passed.append(report.run(benchmark, 1))
        report.say("\n" + report.log(benchmark).read_text(errors="replace"))
    report.say(f"{sum(passed)} of {len(passed)} steps passed. The logs are in {options.report}.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
