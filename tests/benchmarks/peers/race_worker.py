"""The process of one peer, which answers race.py in lines of JSON."""

from __future__ import annotations

import gc
import importlib
import itertools
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

import numpy as np
from race_cases import Array, Case


class Form(NamedTuple):
    """One way in which a peer can run a case. A peer's module yields them from `forms`."""

    label: str
    run: Callable[[int], object]  # an iteration on the batch of this number
    read: Callable[[str], Array]  # a blob after it


def median_ms(form: Form, turns: Iterator[int], seconds: float) -> float:
    """Of the iterations that fill the time, less the first third, which warm up."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < end:
        batch, start = next(turns), time.perf_counter()
        form.run(batch)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[-(-len(times) // 3) :])


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    peer = importlib.import_module(sys.argv[1])
    gc.disable()
    forms: dict[tuple[str, int], Form] = {}
    for line in sys.stdin:
        request = json.loads(line)
        reply: object = None
        if "load" in request:
            forms.clear()
            gc.collect()
            folder = Path(request["load"])
            case = Case.load(folder)
            turns = itertools.cycle(range(len(case.batches)))
            for threads in request["threads"]:
                peer.set_threads(threads)
                for form in peer.forms(case, threads):
                    form.run(0)
                    results = {name: form.read(name) for name in request["outputs"]}
                    np.savez(folder / f"result{len(forms)}.npz", **results)
                    forms[form.label, threads] = form
            reply = list(forms)
        elif "time" in request:
            peer.set_threads(request["threads"])
            reply = median_ms(forms[request["time"], request["threads"]], turns, request["seconds"])
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
