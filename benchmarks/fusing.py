"""`fuse` against another checkout's `fused_adadelta`, and how long each takes to start.

python -m benchmarks.fusing --against DIR [--peers PYTHON], where PYTHON has PyTorch. Every turn is
a new process, and the two checkouts alternate.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np

import d2l_ext
from benchmarks.step import EPS, MODELS, RHO, random_arrays, take_turn
from benchmarks.timing import print_table, seconds
from d2l_ext import backends
from d2l_ext.resources import ROOT
from d2l_ext.rules.adadelta import adadelta
from d2l_ext.rules.muon import init_muon_states, muon

LAYERS = {
    "30 layers of 256 x 256": [(256, 256), (256,)] * 30,
    "30 layers, no two alike": [
        s for k in range(30) for s in ((60 + 7 * k, 50 + 9 * k), (60 + 7 * k,))
    ],
}


def turn(library: str, model: str) -> None:
    """Prints the seconds until compiled code has run, imports included, and those of a step."""
    backend, shapes = backends.get(library), (MODELS | LAYERS)[model]
    params = list(map(backend.parameter, random_arrays(shapes, 0)))
    for p, g in zip(params, random_arrays(shapes, 1), strict=True):
        backend.set_gradient(p, g)
    if model in LAYERS:
        rule, states, settings = muon, init_muon_states(params), {"lr": 0.01, "t": 1}
    else:
        rule, settings = adadelta, {"rho": RHO, "eps": EPS}
        states = [[backend.array(np.zeros(shape)) for _ in "su"] for shape in shapes]
    steps = {}

    def start() -> None:
        has_fuse = "fuse" in d2l_ext.__all__
        fused = d2l_ext.fuse(rule) if has_fuse else import_module("d2l_ext.fused").fused_adadelta
        steps["fused"] = partial(fused, params, states, settings)
        steps["fused"]()

    first = seconds(start)
    print(first, median(take_turn(steps)["fused"] for _ in range(5)))


def measured(python: str, checkout: Path, library: str, model: str) -> list[float]:
    environment = os.environ | {"PYTHONPATH": str(checkout), "D2L_EXT_BACKEND": library}
    command = [python, "-P", __file__, "--turn", library, model]
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="DIR", type=Path, default=ROOT)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--turn", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.turn:
        return turn(*arguments.turn)
    pythons = {name: sys.executable for name in backends.NAMES if backends.installed(name)}
    pythons |= {"torch": arguments.peers} if arguments.peers else {}

    def adadelta_row(library: str, model: str) -> list[str]:
        turns = [
            [
                measured(pythons[library], checkout, library, model)
                for checkout in (ROOT, arguments.against)
            ]
            for _ in range(arguments.rounds)
        ]
        (first, ours), (_, theirs) = np.median(turns, axis=0)
        ratios = [other[1] / own[1] for own, other in turns]
        spread = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        return [library, model, f"{first:.2f}", f"{ours * 1e3:.4f}", f"{theirs * 1e3:.4f}", spread]

    header = ["Arrays", "Parameters", "First step, s", "A step, ms", "The other's, ms", "Speed-up"]
    print_table(header, (adadelta_row(x, model) for x in pythons for model in list(MODELS)[1:]))
    print_table(
        ["Muon's first step, s", *pythons],
        (
            [
                model,
                *(f"{measured(python, ROOT, x, model)[0]:.2f}" for x, python in pythons.items()),
            ]
            for model in LAYERS
        ),
    )


if __name__ == "__main__":
    main()
