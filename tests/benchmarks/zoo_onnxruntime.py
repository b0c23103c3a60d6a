"""ONNX Runtime's side of zoo.py: translates a net, and reads the numbers of runs to time."""

from __future__ import annotations

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class Translator:
    """Writes the operators of the zoo's nets as an exporter would."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.latest: dict[str, str] = {}  # ONNX writes each name once

    def emit(self, kind: str, inputs: list[str], count: int = 1, **attributes: object) -> list[str]:
        outputs = [f"{len(self.nodes)}:{i}" for i in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def reshape(self, x: list[str], shape: list[int]) -> list[str]:
        name = f"shape:{len(self.nodes)}"
        self.weights[name] = np.array(shape, "int64")
        return self.emit("Reshape", [*x, name])

    def translate(self, op: dict[str, Any]) -> list[str]:
        kind, args, shape = op["type"], op["args"], op["shape"]
        x = [self.latest.get(name, name) for name in op["inputs"]]
        window: dict[str, Any] = {
            "kernel_shape": [args.get("kernel")] * 2,
            "strides": [args.get("stride", 1)] * 2,
            "pads": [args.get(f"pad_{side}", args.get("pad", 0)) for side in "tlbr"],
        }
        if kind == "Conv":
            return self.emit(kind, x, group=args.get("group", 1), **window)
        if kind in ("MaxPool", "AveragePool"):
            if args.get("global_pooling"):
                return self.emit("Global" + kind, x)
            return self.emit(kind, x, ceil_mode=int(args.get("legacy_pad") == 3), **window)
        if kind == "SpatialBN":
            return self.emit("BatchNormalization", x, epsilon=args.get("epsilon", 1e-5))
        if kind in ("Mul", "Add") and args.get("axis") == 1:
            self.weights[x[1]] = self.weights[x[1]].reshape(-1, 1, 1)
        if kind == "FC":
            return self.emit("Gemm", self.emit("Flatten", x[:1]) + x[1:], transB=1)
        if kind == "Softmax":
            return self.emit(kind, self.emit("Flatten", x))
        if kind == "ChannelShuffle":
            groups = self.reshape(x, [0, args["group"], -1, *shape[2:]])
            mixed = self.emit("Transpose", groups, perm=[0, 2, 1, 3, 4])
            return self.reshape(mixed, [0, *shape[1:]])
        if kind == "Split":
            return self.emit(kind, x, count=2, axis=1)
        if kind == "Concat":
            return self.emit(kind, x, axis=1)
        return x if kind == "Dropout" else self.emit("Add" if kind == "Sum" else kind, x)


def make_model(folder: Path) -> bytes:
    job = json.loads((folder / "job.json").read_text())
    net = Translator(dict(np.load(folder / "weights.npz")))
    for op in job["ops"]:
        net.latest.update(zip(op["outputs"], net.translate(op)))
    graph = helper.make_graph(
        net.nodes,
        "net",
        [helper.make_tensor_value_info(job["input"], TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_empty_tensor_value_info(net.latest[name]) for name in job["outputs"]],
        [numpy_helper.from_array(value, name) for name, value in net.weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return bytes(model.SerializeToString())


def main() -> None:
    folder = Path(sys.argv[1])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = int(sys.argv[2]), 3
    options.add_session_config_entry("session.intra_op.spin_duration_us", "5000")
    session = onnxruntime.InferenceSession(make_model(folder), options, ["CPUExecutionProvider"])
    print("ready", flush=True)
    for line in sys.stdin:
        inputs = {session.get_inputs()[0].name: np.load(folder / "input.npy")}
        times = []
        for _ in range(1 + int(line)):  # the first warms up
            start = time.perf_counter()
            results = session.run(None, inputs)
            times.append(time.perf_counter() - start)
        np.save(folder / "result.npy", results[0])
        print(statistics.median(times[1:]) * 1e3, flush=True)


if __name__ == "__main__":
    main()
