"""Caffe2 runs the net itself, and trains it with its own backward pass."""

from __future__ import annotations

import logging
from typing import Any, Iterator

import numpy as np
from race_cases import LEARNING_RATE, Case, net_text, op
from race_worker import Form

logging.disable(logging.WARNING)  # Caffe2 warns, as it is imported, that it has no GPU

import torch  # noqa: E402
from caffe2.proto.caffe2_pb2 import NetDef  # noqa: E402
from caffe2.python import core, workspace  # noqa: E402
from google.protobuf import text_format  # noqa: E402

workspace.GlobalInit(["caffe2", "--caffe2_log_level=3"])
set_threads = torch.set_num_threads


def operators(case: Case) -> list[Any]:
    ops = case.ops
    if ops[0].type == "PermutePooledEmbs":  # which Caffe2 lacks
        dims, order = ops[0].args["dims"], ops[0].args["permute"]
        ops = [
            op("Split", "x", " ".join(f"part{i}" for i in range(len(dims))), split=dims, axis=1),
            op("Concat", " ".join(f"part{i}" for i in order), "y sizes", axis=1),
        ]
    made = list(text_format.Parse(net_text(ops), NetDef()).op)
    if case.trained:
        backward, gradients = core.GradientRegistry.GetBackwardPass(made, ["y"])
        made += backward
    for weight in case.trained:
        gradient = gradients[weight]
        sparse = isinstance(gradient, core.GradientSlice)
        inputs = [weight, "one", *(gradient if sparse else [gradient]), "rate"]
        made.append(core.CreateOperator("Scatter" * sparse + "WeightedSum", inputs, weight))
    return made


def forms(case: Case, threads: int) -> Iterator[Form]:
    if threads == 1:
        workspace.ResetWorkspace()
        for i, batch in enumerate(case.batches):
            for name, value in batch.items():
                workspace.FeedBlob(f"{name}/{i}", value)
    ops = operators(case)
    # Only its products, and its scheduler, use more than one thread.
    has_products = any(step.type == "FC" for step in case.ops)
    for kind in ["simple"] if threads == 1 else ["simple", "async_scheduling"] * has_products:
        rates = {"one": np.ones(1, "f"), "rate": np.full(1, -LEARNING_RATE, "f")}
        for name, value in {**case.weights, **rates}.items():
            workspace.FeedBlob(name, value)
        # A net for each batch, so that no feeding is timed.
        nets = [f"{kind}/{threads}/{i}" for i in range(len(case.batches))]
        for i, batch in enumerate(case.batches):
            net = NetDef(name=nets[i], op=ops, type=kind, num_workers=threads)
            for step in net.op:
                step.input[:] = [f"{name}/{i}" if name in batch else name for name in step.input]
            workspace.CreateNet(net)

        def run(batch: int, nets: list[str] = nets, schedules: bool = kind != "simple") -> None:
            if schedules:
                set_threads(1)  # the scheduler has them
            workspace.C.run_net(nets[batch], 1, False)

        yield Form(kind, run, workspace.FetchBlob)
