"""ONNX Runtime runs an equal graph, fully optimized and with its inputs and output bound."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from race_cases import Array, Case, Op
from race_worker import Form


def set_threads(count: int) -> None:
    """Each session has its own."""


class Graph:
    def __init__(self, case: Case) -> None:
        self.batch = case.batches[0]
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        # ONNX names each value once, where Caffe2 overwrites a blob.
        self.values: dict[str, Array] = {**case.weights, **{name: name for name in self.batch}}
        for op in case.ops:
            self.values[op.outputs[0]] = self.translate(op)

    def node(self, kind: str, *inputs: Array, count: int = 1, **args: object) -> Array:
        """An input is the name of a value, or a constant."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        outputs = [f"value{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **args))
        return outputs if count > 1 else outputs[0]

    def translate(self, op: Op) -> Array:
        node, inputs = self.node, [self.values[name] for name in op.inputs]
        x, examples = inputs[0], len(next(iter(self.batch.values())))
        if op.type.startswith("Reduce"):
            if len(inputs) == 2:
                columns = np.arange(self.batch["x"].shape[1], dtype=np.int32)
                kept = node("Less", columns, node("Unsqueeze", inputs[1], [1]))
                x = node("Where", kept, x, np.float32("-inf"))
            kind = op.type.replace("Front", "").replace("Back", "")
            return node(kind, x, [0 if "Front" in op.type else 1], keepdims=0)
        if op.type == "PermutePooledEmbs":
            parts = node("Split", x, op.args["dims"], axis=1, count=len(op.args["dims"]))
            return node("Concat", *(parts[i] for i in op.args["permute"]), axis=1)
        if op.type == "SparseLengthsSum":
            lengths = self.batch[op.inputs[2]]
            if lengths[0] == 1:
                return node("Gather", x, inputs[1])
            rows = node("Gather", x, node("Reshape", inputs[1], [len(lengths), -1]))
            return node("ReduceSum", rows, [1], keepdims=0)
        if op.type == "Concat":
            joined = node("Concat", *inputs, axis=1)
            stacks = op.args.get("add_axis")
            return node("Reshape", joined, [examples, len(inputs), -1]) if stacks else joined
        if op.type == "BatchMatMul":
            return node("MatMul", x, node("Transpose", inputs[1], perm=[0, 2, 1]))
        if op.type == "BatchGather":  # Gather is slower
            return node("GatherElements", x, np.tile(inputs[1], (examples, 1)), axis=1)
        return node("Gemm", *inputs, transB=1) if op.type == "FC" else node(op.type, *inputs)


def forms(case: Case, threads: int) -> Iterator[Form]:
    if case.trained or "8Bit" in case.ops[0].type:
        return
    graph = Graph(case)
    y, read = graph.values["y"], {name for node in graph.nodes for name in node.input}
    batches = [{k: v for k, v in batch.items() if k in read} for batch in case.batches]
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
        for k, v in batches[0].items()
    ]
    outputs = [helper.make_tensor_value_info(y, TensorProto.FLOAT, None)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "net", inputs, outputs, graph.constants),
        ir_version=9,
        opset_imports=[helper.make_opsetid("", 18)],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Or the threads of one session would spin while the next is timed.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "5000")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    result = onnxruntime.OrtValue.ortvalue_from_shape_and_type(
        session.run(None, batches[0])[0].shape, np.float32
    )
    bindings = []
    for batch in batches:
        bindings.append(session.io_binding())
        bindings[-1].bind_ortvalue_output(y, result)
        for name, value in batch.items():
            bindings[-1].bind_cpu_input(name, value)

    # A binding does not keep its arrays alive.
    def run(batch: int, _inputs: object = batches) -> None:
        session.run_with_iobinding(bindings[batch])

    yield Form("graph", run, lambda _: result.numpy())
