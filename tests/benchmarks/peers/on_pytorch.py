"""PyTorch runs each operator as its nearest call: eagerly, traced, and with other kernels."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Iterator

import fbgemm_gpu  # noqa: F401 (registers torch.ops.fbgemm)
import torch
from race_cases import LEARNING_RATE, Case, Op
from race_worker import Form
from torch.nn import functional

Call = Callable[..., Any]

warnings.simplefilter("ignore")
set_threads = torch.set_num_threads

PLAIN: dict[str, Call] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Relu": torch.relu_,
    "Sigmoid": torch.sigmoid,
    "Transpose": lambda x: x.t().contiguous(),
    "Flatten": lambda x: x.flatten(1),
    "BatchMatMul": lambda a, b: torch.bmm(a, b.transpose(1, 2)),
    "BatchGather": lambda x, columns: x.index_select(1, columns),
    "SigmoidCrossEntropyWithLogits": functional.binary_cross_entropy_with_logits,
    "AveragedLoss": lambda mean: mean,
    "SparseLengthsSumFused8BitRowwise": lambda *bags: (
        torch.ops.quantized.embedding_bag_byte_rowwise_offsets(*bags, include_last_offset=True)
    ),
}


def reduction_calls(op: Op, x: torch.Tensor) -> list[Call]:
    axis = 0 if "Front" in op.type else 1
    if len(op.inputs) == 2:
        columns = torch.arange(x.shape[1], dtype=torch.int32)
        return [lambda x, lengths: x.masked_fill(columns >= lengths[:, None], -torch.inf).amax(1)]
    if "Max" in op.type:
        return [lambda x: x.amax(axis)]
    fold, factor = (torch.mean, 1 / x.shape[axis]) if "Mean" in op.type else (torch.sum, 1.0)
    factors = torch.full([x.shape[axis]], factor)
    return [lambda x: fold(x, axis), lambda x: factors @ x if x.dim() - axis == 2 else x @ factors]


def calls(op: Op, case: Case, blobs: dict[str, torch.Tensor]) -> list[Call]:
    """The usual way to run an operator, and then another that may be faster."""
    trains = bool(case.trained)
    if op.type.startswith("Reduce"):
        return reduction_calls(op, blobs["x"])
    if op.type == "Concat":
        shape = [len(op.inputs), -1] if op.args.get("add_axis") else [-1]
        return [lambda *parts: torch.cat(parts, 1).unflatten(1, shape)]
    if op.type == "SparseLengthsSum":
        if len(blobs[op.inputs[1]]) + 1 == len(blobs[op.inputs[2]]):
            return [lambda table, ids, _: torch.embedding(table, ids, sparse=trains)]
        return [lambda *bags: torch.embedding_bag(*bags, False, 0, trains, None, True)[0]]
    if op.type == "PermutePooledEmbs":
        dims, order = torch.tensor(op.args["dims"]), torch.tensor(op.args["permute"])
        lists = offsets(dims), order, offsets(dims[order]), order.argsort()
        parts = torch.arange(int(dims.sum())).split(op.args["dims"])
        columns = torch.cat([parts[i] for i in order])
        permute = torch.ops.fbgemm.permute_pooled_embs
        return [lambda x: permute(x, *lists), lambda x: x.index_select(1, columns)]
    if op.type == "FC" and not trains:
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(blobs[op.inputs[1]], len(blobs["dense"]))
        linear = onednn._linear_pointwise.default
        return [functional.linear, lambda x, _, bias: linear(x, packed, bias, "none", [], "")]
    return [functional.linear if op.type == "FC" else PLAIN[op.type]]


def offsets(lengths: torch.Tensor) -> torch.Tensor:
    return functional.pad(lengths.cumsum(0), (1, 0))


def forms(case: Case, threads: int) -> Iterator[Form]:
    # Bags come as offsets, which is not timed.
    bags = {op.inputs[2] for op in case.ops if op.type.startswith("SparseLengths")}
    batches = [
        [offsets(torch.from_numpy(v)) if k in bags else torch.from_numpy(v) for k, v in b.items()]
        for b in case.batches
    ]
    blobs = {name: torch.from_numpy(value) for name, value in case.weights.items()}
    blobs.update({name: blobs[name].clone().requires_grad_() for name in case.trained})
    blobs.update(zip(case.batches[0], batches[0]))
    choices = [calls(op, case, blobs) for op in case.ops]

    def net(choice: int) -> Call:
        steps = [(each[choice], op.inputs, op.outputs[0]) for op, each in zip(case.ops, choices)]

        def forward(*batch: torch.Tensor) -> torch.Tensor:
            values = dict(blobs, **dict(zip(case.batches[0], batch)))
            for call, inputs, output in steps:
                values[output] = call(*[values[name] for name in inputs])
            return values["y"]

        return forward

    def form(label: str, forward: Call) -> Form:
        weights, result = [blobs[name] for name in case.trained], {}

        def run(batch: int) -> None:
            result["y"] = forward(*batches[batch])
            gradients = torch.autograd.grad(result["y"], weights) if weights else ()
            for weight, step in zip(weights, gradients):
                if step.is_sparse:
                    rows = step._indices()[0]
                    weight.data.index_add_(0, rows, step._values(), alpha=-LEARNING_RATE)
                else:
                    weight.data.add_(step, alpha=-LEARNING_RATE)

        return Form(label, run, lambda name: {**blobs, **result}[name].detach().numpy())

    yield form("eager", net(0))
    if any(len(each) > 1 for each in choices):
        yield form("other kernels", net(-1))
    if len(case.ops) > 1 and not case.trained:
        traced = torch.jit.trace(net(0), tuple(batches[0]), check_trace=False)
        for _ in range(3):  # it is optimized after its first runs
            traced(*batches[0])
        yield form("traced", traced)
