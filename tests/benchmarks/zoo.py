"""Times convolutional nets in Doppio, Caffe2 and ONNX Runtime, in turn, and compares their results.

Run it with a Python that has Caffe2 (PyTorch 1.10). Each model is a folder with the model zoo's
`predict_net.pb` and `init_net.pb`, for NCHW images of 224 by 224. A time is the lowest median of
the rounds.
"""

from __future__ import annotations

import argparse
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np

logging.disable(logging.WARNING)  # Caffe2 warns, as it is imported, that it has no GPU

import torch  # noqa: E402
from caffe2.proto import caffe2_pb2  # noqa: E402
from caffe2.python import workspace  # noqa: E402

# The peers' threads spin for up to this many seconds after a run.
SPIN = 0.25


def describe(net: caffe2_pb2.NetDef) -> list[dict[str, Any]]:
    """The operators of a net that has run, for zoo_onnxruntime.py."""
    return [
        {
            "type": op.type,
            "inputs": list(op.input),
            "outputs": list(op.output),
            "shape": workspace.FetchBlob(op.output[0]).shape,
            "args": {a.name: a.f if a.HasField("f") else a.s.decode() or a.i for a in op.arg},
        }
        for op in net.op
    ]


class Model:
    """Each method times one framework on `input.npy`, and leaves its result as `result.npy`."""

    def __init__(self, model: Path, folder: Path, args: argparse.Namespace) -> None:
        self.net_file, self.folder, self.args = model / "predict_net.pb", folder, args
        self.net = caffe2_pb2.NetDef.FromString(self.net_file.read_bytes())
        self.input = self.net.op[0].input[0]
        # Scores are compared before Softmax flattens them.
        last = self.net.op[-1]
        self.output = last.input[0] if last.type == "Softmax" else last.output[0]
        self.outputs = list(dict.fromkeys([self.output, last.output[0]]))
        workspace.ResetWorkspace()
        workspace.C.run_net_once((model / "init_net.pb").read_bytes())
        weights = {
            name: workspace.FetchBlob(name) for name in workspace.Blobs() if name != self.input
        }
        np.savez(folder / "weights.npz", **weights)
        self.feed(1)
        job = {"ops": describe(self.net), "input": self.input, "outputs": self.outputs}
        (folder / "job.json").write_text(json.dumps(job))
        script = Path(__file__).with_name("zoo_onnxruntime.py")
        self.worker = subprocess.Popen(
            [args.onnxruntime, script, folder, str(args.threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.worker.stdout and self.worker.stdout.readline() == "ready\n"

    def feed(self, batch: int) -> None:
        images = np.random.RandomState(batch).uniform(-1, 1, (batch, 3, 224, 224)).astype("float32")
        np.save(self.folder / "input.npy", images)
        workspace.FeedBlob(self.input, images)
        net = caffe2_pb2.NetDef(name="net", op=self.net.op)
        workspace.C.create_net(net.SerializeToString(), True)
        workspace.C.run_net("net", 1, False)

    def caffe2(self, runs: int) -> float:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            workspace.C.run_net("net", 1, False)
            times.append(time.perf_counter() - start)
        np.save(self.folder / "result.npy", workspace.FetchBlob(self.output))
        return statistics.median(times) * 1e3

    def onnxruntime(self, runs: int) -> float:
        assert self.worker.stdin and self.worker.stdout
        print(runs, file=self.worker.stdin, flush=True)
        return float(self.worker.stdout.readline())

    def doppio(self, runs: int) -> float:
        flags = {
            "weights": self.folder / "weights.npz",
            "input": self.input,
            "input_file": self.folder / "input.npy",
            "output": ",".join(self.outputs),
            "output_file": self.folder / "results.npz",
            "threads": self.args.threads,
            "iter": runs,
        }
        command = [self.args.doppio, "bench", self.net_file, "--json"]
        report = subprocess.check_output(command + [f"--{k}={v}" for k, v in flags.items()], env={})
        np.save(self.folder / "result.npy", np.load(self.folder / "results.npz")[self.output])
        return float(json.loads(report)["median_ms"])


def race(model: Model, batch: int, rounds: int) -> list[float]:
    """Milliseconds in Caffe2, ONNX Runtime and Doppio."""
    model.feed(batch)
    frameworks: list[Callable[[int], float]] = [model.caffe2, model.onnxruntime, model.doppio]
    best, results = [float("inf")] * 3, []
    for _ in range(rounds):
        for i, framework in enumerate(frameworks):
            time.sleep(SPIN)
            best[i] = min(best[i], framework(max(1, 7 // batch)))
            results.append(np.load(model.folder / "result.npy").ravel())
            if not np.abs(results[-1] - results[0]).max() <= 1e-4 * np.abs(results[0]).max():
                sys.exit(f"{framework.__name__} disagrees with Caffe2")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doppio", help="//tools:doppio")
    parser.add_argument("onnxruntime", help="a Python that has onnxruntime and onnx")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    workspace.GlobalInit(["caffe2", "--caffe2_log_level=3"])
    torch.set_num_threads(args.threads)

    print("| Net | Batch | Doppio | Caffe2 | ONNX Runtime | Over Caffe2 | Over ONNX Runtime |")
    ratios = []
    for path in args.models:
        with tempfile.TemporaryDirectory() as folder:
            model = Model(path, Path(folder), args)
            with model.worker:
                for batch in args.batches:
                    caffe2, ort, ours = race(model, batch, args.rounds)
                    ratios.append((caffe2 / ours, ort / ours))
                    times = f"{ours:.1f} | {caffe2:.1f} | {ort:.1f}"
                    speeds = f"{caffe2 / ours:.2f} | {ort / ours:.2f}"
                    print(f"| {path.name} | {batch} | {times} | {speeds} |", flush=True)
    means = " | ".join(f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios))
    print(f"| Geometric mean | | | | | {means} |")


if __name__ == "__main__":
    main()
