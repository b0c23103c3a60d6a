"""What the GPU benchmark times: each is a net, its tensors, and the same work in PyTorch."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Callable, Iterator

import torch
import torch.nn.functional as F


@dataclass
class Workload:
    ops: list[str]  # whose result is "y"
    inputs: dict[str, torch.Tensor]
    in_pytorch: Callable[[], torch.Tensor]
    weights: dict[str, torch.Tensor] = field(default_factory=dict)


def op(kind: str, inputs: list[str], output: str, **args: int | list[int]) -> str:
    fields = " ".join(
        f"arg {{ name: {name!r} {'ints' if isinstance(value, list) else 'i'}: {value} }}"
        for name, value in args.items()
    )
    return f"op {{ type: {kind!r} input: {inputs} output: {output!r} {fields} }}"


def reduction(side: str, reducer: str, width: int, floats: int) -> Workload:
    x = torch.rand(max(floats // width, 2), width)
    reduce = {"Sum": torch.sum, "Mean": torch.mean, "Max": torch.amax}[reducer]
    ops = [op(f"Reduce{side}{reducer}", ["x"], "y")]
    return Workload(ops, {"x": x}, lambda: reduce(x, 0 if side == "Front" else 1))


def permutation(widths: list[int], features: int, floats: int) -> Workload:
    """PyTorch has no such operator, and its nearest is a gather of columns."""
    draw = random.Random(1)
    dims, order = draw.choices(widths, k=features), draw.sample(range(features), features)
    starts = [0, *accumulate(dims)]
    columns = torch.tensor([c for i in order for c in range(starts[i], starts[i + 1])])
    x = torch.rand(max(floats // starts[-1], 2), starts[-1])
    ops = [op("PermutePooledEmbs", ["x"], "y", dims=dims, permute=order)]
    return Workload(ops, {"x": x}, lambda: x.index_select(1, columns))


def dlrm(batch: int, pooling: int, tables: int, rows: int, hidden: int) -> Workload:
    """With the dot interaction, and the layers of the model for Criteo's Kaggle data."""
    width, count = 16, tables + 1
    pairs = torch.tensor([i * count + j for i in range(count) for j in range(i)])
    layers = {
        "bottom": [13, hidden, hidden // 2, 64, width],
        "top": [width + len(pairs), hidden, hidden // 2, 1],
    }
    inputs, weights, ops = {"dense": torch.rand(batch, 13)}, {"pairs": pairs}, []

    def add_layers(stem: str, x: str) -> str:
        for i, (depth, columns) in enumerate(zip(layers[stem], layers[stem][1:])):
            y = f"{stem}{i}"
            weights[f"{y}_w"] = torch.randn(columns, depth) / depth**0.5
            weights[f"{y}_b"] = torch.randn(columns) / 10
            ops.append(op("FC", [x, f"{y}_w", f"{y}_b"], y))
            ops.extend([op("Relu", [y], y)] if columns > 1 else [])
            x = y
        return x

    bottom = add_layers("bottom", "dense")
    for t in range(tables):
        weights[f"table{t}"] = torch.randn(rows, width) / (4 * pooling**0.5)
        inputs[f"ids{t}"] = torch.randint(rows, (batch * pooling,))
        inputs[f"lengths{t}"] = torch.full((batch,), pooling, dtype=torch.int32)
        ops.append(op("SparseLengthsSum", [f"table{t}", f"ids{t}", f"lengths{t}"], f"pooled{t}"))
    ops += [
        op("Concat", [bottom, *(f"pooled{t}" for t in range(tables))], "all", axis=1, add_axis=1),
        op("BatchMatMul", ["all", "all"], "dots", trans_b=1),
        op("Flatten", ["dots"], "flat"),
        op("BatchGather", ["flat", "pairs"], "kept"),
        op("Concat", [bottom, "kept"], "joined", axis=1),
    ]
    logit = add_layers("top", "joined")
    ops.append(op("Sigmoid", [logit], "y"))

    offsets = torch.arange(batch) * pooling

    def run_layers(stem: str, x: torch.Tensor) -> torch.Tensor:
        for i, columns in enumerate(layers[stem][1:]):
            x = F.linear(x, weights[f"{stem}{i}_w"], weights[f"{stem}{i}_b"])
            x = x.relu_() if columns > 1 else x
        return x

    def look_up(t: int) -> torch.Tensor:
        ids, table = inputs[f"ids{t}"], weights[f"table{t}"]
        if pooling == 1:
            return F.embedding(ids, table)
        return F.embedding_bag(ids, table, offsets, mode="sum")

    def in_pytorch() -> torch.Tensor:
        x = run_layers("bottom", inputs["dense"])
        stacked = torch.stack([x, *map(look_up, range(tables))], 1)
        kept = stacked.bmm(stacked.transpose(1, 2)).flatten(1).index_select(1, pairs)
        return run_layers("top", torch.cat([x, kept], 1)).sigmoid_()

    return Workload(ops, inputs, in_pytorch, weights)


def catalogue(floats: int, tiny: bool) -> Iterator[tuple[str, Callable[[], Workload]]]:
    """A name starts with its kind, which decides the target. Large inputs have `floats`."""
    model = (3, 50, 16) if tiny else (26, 100_000, 512)
    for batch in (1, 5) if tiny else (1, 16, 128, 2048):
        yield f"dlrm/batch-{batch}", partial(dlrm, batch, 1, *model)
    yield "dlrm/batch-128-pooling-20", partial(dlrm, 128, 20, *model)
    for side, reducer in ("Front", "Sum"), ("Front", "Max"), ("Back", "Sum"), ("Back", "Max"):
        yield f"large/Reduce{side}{reducer}-4096", partial(reduction, side, reducer, 4096, floats)
    yield "large/Permute-32-to-128", partial(permutation, [32, 64, 128], 200, floats)
    for side, reducer, width in [
        ("Front", "Sum", 8),
        ("Front", "Max", 13),
        ("Back", "Mean", 4),
        ("Back", "Max", 16),
    ]:
        name = f"narrow/Reduce{side}{reducer}-{width}"
        yield name, partial(reduction, side, reducer, width, floats // 4)
    yield "narrow/Permute-4-to-16", partial(permutation, [4, 8, 16], 500, floats // 4)
    yield "narrow/Permute-1-to-7", partial(permutation, [1, 3, 7], 500, floats // 4)
