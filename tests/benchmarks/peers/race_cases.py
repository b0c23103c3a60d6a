"""The workloads of the race. Each is a Caffe2 net whose result is the blob `y`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Callable, Dict, NamedTuple

import numpy as np

Array = Any  # the environments' NumPy versions share no way to spell the type
Blobs = Dict[str, Array]

LEARNING_RATE = 0.01
random = np.random.default_rng(0)


class Op(NamedTuple):
    type: str
    inputs: list[str]
    outputs: list[str]
    args: dict[str, Any]


def op(kind: str, inputs: str, outputs: str = "y", **args: int | list[int]) -> Op:
    return Op(kind, inputs.split(), outputs.split(), args)


def net_text(ops: list[Op]) -> str:
    lines = []
    for kind, inputs, outputs, args in ops:
        fields = [f'type: "{kind}" input: {json.dumps(inputs)} output: {json.dumps(outputs)}']
        for name, value in args.items():
            tag = "ints" if isinstance(value, list) else "i"
            fields.append(f'arg {{ name: "{name}" {tag}: {value} }}')
        lines.append(f"op {{ {' '.join(fields)} }}\n")
    return "".join(lines)


def aligned(array: Array) -> Array:
    """A copy that starts at a cache line, as a framework's own tensors do."""
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@dataclass
class Case:
    ops: list[Op]
    batches: list[Blobs]  # fed in turn
    weights: Blobs = field(default_factory=dict)
    # Of results, relative to the largest.
    tolerance: float = 1e-4
    # If there are any, `y` is a loss, and an iteration is a step of SGD on these weights.
    trained: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        (folder / "net.pbtxt").write_text(net_text(self.ops))
        (folder / "case.json").write_text(json.dumps([self.ops, self.trained]))
        np.savez(folder / "weights.npz", **self.weights)
        (folder / "batches").mkdir()
        for i, batch in enumerate(self.batches):
            np.savez(folder / f"batches/{i:03}.npz", **batch)

    @staticmethod
    def load(folder: Path) -> Case:
        ops, trained = json.loads((folder / "case.json").read_text())
        files = [folder / "weights.npz", *sorted(folder.glob("batches/*.npz"))]
        weights, *batches = ({k: aligned(v) for k, v in np.load(f).items()} for f in files)
        return Case([Op(*fields) for fields in ops], batches, weights, trained=trained)


def floats(*shape: int, within: float = 1) -> Array:
    return (random.random(shape, np.float32) - 0.5) * (2 * within)


def reduction(kind: str, size: int, *inner: int, lengths: bool = False) -> Case:
    batch = {"x": floats(size // int(np.prod(inner)), *inner)}
    if lengths:
        batch["lengths"] = random.integers(1, inner[0] + 1, len(batch["x"]), np.int32)
    reduce = op(kind, "x", axes=[1], keepdims=0) if inner[1:] else op(kind, " ".join(batch))
    # Caffe2 adds millions of floats one after another.
    return Case([reduce], [batch], tolerance=0 if "Max" in kind else 2e-3)


def elementwise(kind: str, size: int, width: int) -> Case:
    batch = {"x": floats(size // width, width, within=5)}
    if kind == "Add":
        return Case([op(kind, "x row", broadcast=1)], [batch], {"row": floats(width)}, 0)
    return Case([op(kind, "x")], [batch], tolerance=1e-6)


def permutation(size: int, features: int, widths: list[int]) -> Case:
    dims, order = random.choice(widths, features), random.permutation(features)
    permute = op("PermutePooledEmbs", "x", dims=dims.tolist(), permute=order.tolist())
    width = int(dims.sum())
    return Case([permute], [{"x": floats(size // width, width)}], tolerance=0)


def bags(table: int, rows: int, count: int, length: int) -> Blobs:
    """Of one length, or ONNX could not express them."""
    ids = random.integers(0, rows, count * length)
    return {f"ids{table}": ids, f"lengths{table}": np.full(count, length, np.int32)}


def lookup(bits: int, rows: int, width: int, count: int, length: int) -> Case:
    kind, table = "SparseLengthsSum", floats(rows, width)
    if bits == 8:  # a row of bytes, and then its scale and its offset
        scales = floats(rows, 2, within=0.01).view(np.uint8)
        kind += "Fused8BitRowwise"
        table = np.hstack([random.integers(0, 256, (rows, width), np.uint8), scales])
    # Enough to reach all of the table before any row comes back.
    batches = [bags(0, rows, count, length) for _ in range(4 + rows // (count * length))]
    return Case([op(kind, "table0 ids0 lengths0")], batches, {"table0": table})


def dlrm(
    batch: int, tables: list[int], bottom: list[int], top: list[int], length: int, trains: bool
) -> Case:
    ops: list[Op] = []
    weights = {f"table{t}": floats(rows, bottom[-1], within=0.25) for t, rows in enumerate(tables)}

    def layers(name: str, x: str, widths: list[int]) -> str:
        for i, (depth, width) in enumerate(zip(widths, widths[1:])):
            y = f"{name}{i}"
            weights[f"{y}_w"] = floats(width, depth, within=(6 / depth) ** 0.5)
            weights[f"{y}_b"] = floats(width, within=0.1)
            ops.append(op("FC", f"{x} {y}_w {y}_b", y))
            ops.extend([op("Relu", y, y)] if width > 1 else [])
            x = y
        return x

    features = [layers("bottom", "dense", bottom)]
    for t in range(len(tables)):
        features.append(f"pooled{t}")
        ops.append(op("SparseLengthsSum", f"table{t} ids{t} lengths{t}", features[-1]))
    pairs = np.flatnonzero(np.tri(len(features), k=-1)).astype(np.int32)
    ops += [
        op("Concat", " ".join(features), "stack stack_sizes", axis=1, add_axis=1),
        op("BatchMatMul", "stack stack", "products", trans_b=1),
        op("Flatten", "products", "flat", axis=1),
        op("BatchGather", "flat pairs", "dots"),
        op("Concat", f"{features[0]} dots", "joined joined_sizes", axis=1),
    ]
    logit = layers("top", "joined", [bottom[-1] + len(pairs), *top, 1])
    batches = [{"dense": floats(batch, bottom[0])} for _ in range(16)]
    for blobs in batches:
        for t, rows in enumerate(tables):
            blobs.update(bags(t, rows, batch, length))
        if trains:
            blobs["label"] = random.integers(0, 2, (batch, 1)).astype(np.float32)
    loss = [
        op("SigmoidCrossEntropyWithLogits", f"{logit} label", "xent"),
        op("AveragedLoss", "xent"),
    ]
    ops += loss if trains else [op("Sigmoid", logit)]
    return Case(ops, batches, {**weights, "pairs": pairs}, trained=list(weights) if trains else [])


def chain(rounds: int, width: int) -> Case:
    steps = [("Mul", "gain"), ("Add", "shift"), ("Relu", ""), ("Sub", "leak")] * rounds
    blobs = ["x", *(f"step{i}" for i in range(1, len(steps))), "y"]
    ops = [op(kind, f"{x} {other}", y) for (kind, other), x, y in zip(steps, blobs, blobs[1:])]
    noise = floats(3, 1, width, within=0.002)
    weights = {"gain": 1 + noise[0], "shift": 0.01 + noise[1], "leak": noise[2]}
    return Case(ops, [{"x": floats(1, width)} for _ in range(2)], weights)


def all_cases(seed: int) -> dict[str, Callable[[], Case]]:
    """By "family/name". The seed moves every size by up to a fifth."""
    sizes = np.random.default_rng(seed)

    def near(size: int) -> int:
        return round(size * float(sizes.uniform(0.8, 1.2)))

    cases: dict[str, Callable[[], Case]] = {}
    for place, size in (("cache", near(1 << 19)), ("DRAM", near(1 << 25))):
        rows = [("FrontSum", near(8)), ("FrontMax", near(512)), ("BackMean", near(1024))]
        rows += [("BackMean", near(4)), ("BackMax", near(16))] if place == "cache" else []
        for kind, width in rows:
            name = f"reduce/{kind}, width {width}, {place}"
            cases[name] = partial(reduction, "Reduce" + kind, size, width)
        for kind in ("Add", "Sigmoid", "Transpose"):
            cases[f"elementwise/{kind}, {place}"] = partial(elementwise, kind, size, near(200))
        for kind, widths in (("narrow", [4, 8, 16]), ("mixed", [4, 8, 16, 32, 64, 128])):
            if place == "cache" or kind == "mixed":
                name = f"pooled/{kind} features, {place}"
                cases[name] = partial(permutation, size, near(100), widths)
        for bits in (32, 8):
            shape = near(16_000 if place == "cache" else 1_000_000), 4 * near(16)
            name = f"sparse/{bits}-bit table, {place}"
            cases[name] = partial(lookup, bits, *shape, near(512), near(20))
    size = near(1 << 19)
    by_lengths = partial(reduction, "ReduceBackMax", size, near(16), lengths=True)
    cases["reduce/BackMax with lengths, cache"] = by_lengths
    cases["reduce/middle axis, cache"] = partial(reduction, "ReduceSum", size, near(32), near(16))

    # The layers of the DLRM paper's Kaggle model. Most of its tables are small, and a few large.
    tables = [int(rows) for rows in np.geomspace(4, 400_000, near(26))]
    model = tables, [near(n) for n in (13, 512, 256, 64, 16)], [near(512), near(256)], 1
    for batch in (1, near(16), near(128), near(2048)):
        cases[f"nets/DLRM, batch {batch}"] = partial(dlrm, batch, *model, False)
    heavy = [near(200_000)] * near(6), [128, 64, 4 * near(16)], [128, 64], near(80)
    cases["nets/DLRM with long bags"] = partial(dlrm, near(128), *heavy, False)
    for batch in (near(128), near(2048)):
        cases[f"train/DLRM, batch {batch}"] = partial(dlrm, batch, *model, True)
    cases["overhead/1,000 tiny operators"] = partial(chain, 250, near(16))
    return cases
