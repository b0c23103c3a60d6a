"""Times Doppio beside Caffe2, PyTorch and ONNX Runtime, after checking that their results agree.

setup.sh installs the peers, and docs/benchmarks.md has the method. It exits with 1 if a contender
fails or disagrees.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from race_cases import LEARNING_RATE, Blobs, Case, all_cases
from race_report import MARKED, Row, publish, tables

# Each peer's environment and module. The first one's results are the reference.
PEERS = {
    "Caffe2": ("caffe2", "on_caffe2"),
    "PyTorch": ("torch", "on_pytorch"),
    "ONNX Runtime": ("ort", "on_onnxruntime"),
}
SECONDS = 0.04  # for each form in each round
# Huge pages, which Doppio asks for itself, and no page faults for buffers that are made anew.
MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=2000000000"


class Peer:
    """A worker, which is stopped between requests so that its threads cannot spin."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        environment, module = PEERS[name]
        worker = Path(__file__).with_name("race_worker.py")
        tuning = {"GLIBC_TUNABLES": MALLOC, "LD_PRELOAD": str(folder / "mkl_on_any_cpu.so")}
        self.process = subprocess.Popen(
            [folder / environment / "bin/python", "-B", worker, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **tuning, "KMP_BLOCKTIME": "5", "OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, **request: object) -> Any:  # noqa: ANN401 (JSON)
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline() or sys.exit(f"{self.name} has failed")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(reply)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def doppio(binary: Path, folder: Path, *words: str) -> str:
    files = ["--weights=weights.npz", "--input_file=batches/000.npz"]
    done = subprocess.run([binary, *words, *files], cwd=folder, capture_output=True, text=True)
    return sys.exit(f"Doppio has failed: {done.stderr}") if done.returncode else done.stdout


def check(who: str, case: Case, got: Blobs, want: Blobs) -> None:
    for name in want:
        # One step moves a weight very little, so it is the move that must agree.
        start, tolerance = (0, case.tolerance) if name == "y" else (case.weights[name], 0.02)
        if got[name].shape != want[name].shape:
            sys.exit(f"{who}: {name} is {got[name].shape}, not {want[name].shape}")
        if np.array_equal(got[name], want[name]):
            continue
        error = np.abs(got[name] - want[name]).max() / np.abs(want[name] - start).max()
        if not error <= tolerance:
            sys.exit(f"{who}: {name} is off by {error:.2g} of its largest value")


def race(
    name: str, case: Case, folder: Path, peers: list[Peer], args: argparse.Namespace
) -> list[Row]:
    case.save(folder)
    outputs = ["y", *(w for w in case.trained if w.endswith("_w") or w == "table0")]
    net = ["net.pbtxt", "--output=" + ",".join(outputs)]
    if case.trained:
        sgd = ["--loss=y", "--optimizer=sgd", f"--learning_rate={LEARNING_RATE}"]
        doppio(args.doppio, folder, "grad", "net.pbtxt", *sgd, "--output_net=train.pbtxt")
        net[0] = "train.pbtxt"

    want: Blobs = {}
    times: dict[tuple[Peer, str, int], float] = {}
    for peer in peers:
        forms = peer.ask(load=str(folder), threads=sorted({1, *args.threads}), outputs=outputs)
        for i, (label, threads) in enumerate(forms):
            got = dict(np.load(folder / f"result{i}.npz"))
            want = want or got
            check(f"{name}, {peer.name} {label}", case, got, want)
            times[peer, label, threads] = np.inf
    ours = dict.fromkeys(args.threads, np.inf)
    doppio(args.doppio, folder, "run", *net, f"--threads={max(ours)}", "--output_file=ours.npz")
    check(f"{name}, Doppio", case, dict(np.load(folder / "ours.npz")), want)

    def best(threads: int) -> tuple[Peer, str, int]:
        """A peer may leave threads unused."""
        return min((form for form in times if form[2] <= threads), key=times.__getitem__)

    for _ in range(args.rounds):
        for (peer, label, threads), ms in times.items():
            if ms == np.inf or ms < 2.5 * times[best(threads)]:  # others cannot catch up
                again = peer.ask(time=label, threads=threads, seconds=SECONDS)
                times[peer, label, threads] = min(ms, again)
        for threads, ms in ours.items():
            count = 3 + round(1e3 * SECONDS / min(ms, times[best(threads)]))
            flags = [f"--threads={threads}", f"--iter={count}", f"--warmup={count // 2}", "--json"]
            flags += ["--batches=batches"] * (len(case.batches) > 1)
            reply = json.loads(doppio(args.doppio, folder, "bench", *net, *flags))
            ours[threads] = min(ms, reply["median_ms"])
    family, title = name.split("/")
    return [Row(family, title, n, ms, best(n)[0].name, times[best(n)]) for n, ms in ours.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doppio", type=lambda path: Path(path).resolve(), help="the runner")
    parser.add_argument("peers", type=lambda path: Path(path).resolve(), help="setup.sh's folder")
    parser.add_argument("--only", default="", help="a regular expression on the workloads' names")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="draws the sizes")
    parser.add_argument(
        "--page", type=Path, help="a Markdown page to get the figures and the chart"
    )
    args = parser.parse_args()
    cases = {k: make for k, make in all_cases(args.seed).items() if re.search(args.only, k)}
    if not cases or min(args.rounds, *args.threads) < 1:
        parser.error("there is nothing to time")
    if not (args.peers / "mkl_on_any_cpu.so").exists():
        parser.error(f"setup.sh has not been run on {args.peers}")
    if args.page and not MARKED.search(args.page.read_text()):
        parser.error(f"{args.page} has no lines <!-- race --> and <!-- end --> to write between")

    rows: list[Row] = []
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(contextlib.closing(Peer(n, args.peers))) for n in PEERS]
        for name, make in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                rows += race(name, make(), Path(folder), peers, args)
            for row in rows[-len(args.threads) :]:
                times = f"{row.ms:9.3g} ms, {row.peer:>12} {row.peer_ms:9.3g} ms"
                print(f"{name:40}{row.threads:2}{times}{row.ratio:8.2f}x", flush=True)
    print("\n" + tables(rows))
    if args.page:
        publish(rows, args.page)


if __name__ == "__main__":
    main()
