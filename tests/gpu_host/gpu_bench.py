"""Times Doppio on a GPU beside PyTorch and a plain copy, and checks that their results agree.

Times are on the host's clock, of work that is waited for. The inputs are already on the GPU, and
all arithmetic is float32. A Predictor's call ends by copying its outputs, so for a single operator
the time that counts is the operator's own mean, from the runner's profile. The others are medians.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import numpy as np
import torch
from gpu_workloads import Workload, catalogue

WARMUP = 10
# The least that the ratio should be.
TARGETS = {"large": 0.85, "narrow": 2.0, "dlrm": 2.0}


class Timer:
    def __init__(self, doppio: Path, on_gpu: bool) -> None:
        self.doppio = doppio.resolve()
        self.on_gpu = on_gpu
        self.runs = 200 if on_gpu else 2

    def eager(self, work: Callable[[], object]) -> float:
        """All times are in microseconds."""
        wait = torch.cuda.current_stream().synchronize if self.on_gpu else lambda: None
        times = []
        for _ in range(WARMUP + self.runs):
            start = time.perf_counter()
            work()
            wait()
            times.append(time.perf_counter() - start)
        return 1e6 * statistics.median(times[WARMUP:])

    def graphed(self, work: Callable[[], object]) -> float:
        """Call it after `eager`, since a capture must find the libraries warm."""
        if not self.on_gpu:
            return self.eager(work)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return self.eager(graph.replay)

    def in_doppio(self, workload: Workload) -> tuple[float, float, torch.Tensor]:
        """The time of a call, the time that counts, and the result."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "net.pbtxt").write_text("\n".join(workload.ops))
            command = [str(self.doppio), "bench", "net.pbtxt", "--device=cuda", "--json"]
            command += ["--run_individual"] if len(workload.ops) == 1 else []
            command += [f"--iter={self.runs}", f"--warmup={min(WARMUP, self.runs)}"]
            command += ["--output=y", "--output_file=y.npy", "--input=" + ",".join(workload.inputs)]
            command.append("--input_file=" + ",".join(f"{blob}.npy" for blob in workload.inputs))
            for blob, tensor in workload.inputs.items():
                np.save(folder / f"{blob}.npy", tensor.cpu().numpy())
            if workload.weights:
                weights = {blob: tensor.cpu().numpy() for blob, tensor in workload.weights.items()}
                np.savez(folder / "weights.npz", **weights)
                command.append("--weights=weights.npz")
            report = json.loads(subprocess.check_output(command, cwd=folder, timeout=60))
            call = report["median_ms"]
            counted = report["operators"][0]["mean_ms"] if "operators" in report else call
            result = torch.from_numpy(np.load(folder / "y.npy"))
            return 1e3 * call, 1e3 * counted, result


def compare(timer: Timer, name: str, workload: Workload, copy_rate: float) -> str:
    call, ours, got = timer.in_doppio(workload)
    want = workload.in_pytorch()
    torch.testing.assert_close(got.to(want.device), want, rtol=1e-4, atol=1e-5)
    eager, graphed = timer.eager(workload.in_pytorch), timer.graphed(workload.in_pytorch)
    kind = name.partition("/")[0]
    if kind == "large":
        ratio, rival = (workload.inputs["x"].nbytes + want.nbytes) / ours / copy_rate, "a copy"
    else:
        ratio, rival = min(eager, graphed) / ours, "PyTorch"
    verdict = "met" if ratio >= TARGETS[kind] else "MISSED"
    return (
        f"{call:10.1f}{ours:10.1f}{eager:10.1f}{graphed:10.1f}  "
        f"{ratio:.2f} x {rival}; target {TARGETS[kind]}: {verdict}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doppio", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, PyTorch on the CPU")
    options = parser.parse_args()
    torch.set_default_device("cpu" if options.rehearse else "cuda")
    torch.set_grad_enabled(False)
    torch.manual_seed(1)
    timer = Timer(options.doppio, on_gpu=not options.rehearse)
    floats = 1 << (13 if options.rehearse else 28)

    source, copy = torch.rand(floats), torch.empty(floats)
    copy_rate = 2 * source.nbytes / timer.eager(lambda: copy.copy_(source))
    device = "the CPU, as a rehearsal" if options.rehearse else torch.cuda.get_device_name()
    print(f"PyTorch {torch.__version__} on {device}. A copy moves {copy_rate / 1e3:.0f} GB/s.")
    print(f"{'Microseconds':<30}{'call':>10}{'Doppio':>10}{'eager':>10}{'graphed':>10}")
    failures = 0
    for name, make in catalogue(floats, tiny=options.rehearse):
        try:
            print(f"{name:<30}{compare(timer, name, make(), copy_rate)}")
        except (AssertionError, OSError, RuntimeError, subprocess.SubprocessError) as error:
            print(f"{name:<30}FAILED: {error}")
            failures += 1
    print(f"{failures} workloads failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
