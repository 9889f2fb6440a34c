"""Each public function on each installed array library, with a small input and a large one.

It has no peer: it shows where the time goes, and that it grows no faster than the job.
"""

import contextlib
import io
from collections.abc import Callable
from functools import partial

import numpy as np

import d2l_ext as ext
from benchmarks.timing import medians, print_table
from d2l_ext import backends, closure
from d2l_ext.fused import fused_adadelta
from d2l_ext.rules.adadelta import adadelta, init_adadelta_states
from d2l_ext.rules.muon import init_muon_states, muon

RULE = adadelta, init_adadelta_states, {"rho": 0.9}
Jobs = dict[str, Callable[[], object]]


def jobs(scale: int) -> Jobs:
    """Every input has `scale` times as much in it."""
    rng, library = np.random.default_rng(0), backends.default()
    table = ext.Table(rng.normal(size=(2_300 * scale, 11)), rng.normal(size=2_300 * scale), [], "y")
    data, features = ext.get_data_ch11(23, table=table)
    split, grid = ext.hold_out(data), {"rho": 0.9, "eps": np.logspace(-8, -3, 30 * scale)}
    short = ext.hold_out(ext.get_data_ch11(23)[0])
    runs = ext.sweep(*RULE[:2], grid, short, 5, seeds=range(10))
    x, config = library.parameter(rng.normal(size=70_000 * scale)), {}
    states = [(0 * x, 0 * x)]
    fused = ext.fuse(adadelta)
    train = partial(ext.train_ch11, data_iter=data, feature_dim=features, num_epochs=1, plot=False)
    found: Jobs = {
        "`get_data_ch11`": lambda: ext.get_data_ch11(23, table=table),
        "`hold_out`": lambda: ext.hold_out(data),
        "`hold_out`, then `least_squares`": lambda: ext.least_squares(ext.hold_out(data)),
        "`train_ch11`, linear": lambda: train(*RULE),
        "`train_ch11`, recording": lambda: train(*RULE, record=["states", "steps"]),
        "`train_ch11`, Muon on an MLP": lambda: train(
            muon, init_muon_states, {"lr": 0.01}, model=ext.MLP([24, 24])
        ),
        "`sweep`, 30 runs of an MLP": lambda: ext.sweep(
            *RULE[:2], grid | {"eps": grid["eps"][:30]}, split, features, model=ext.MLP(24)
        ),
        "`descend`": lambda: ext.descend(*RULE, lambda a, b: (a, 3 * b), (1, 1), 700 * scale),
        "`paired`": lambda: ext.paired({"a": runs, "b": runs}, "a"),
        "`against_budget`": lambda: ext.against_budget(runs),
        "`closure.adadelta`": lambda: closure.adadelta(lambda x: (0, x), x, config),
        "`fuse(adadelta)`": lambda: fused([x], states, {"rho": 0.9}),
        "`fused_adadelta`": lambda: fused_adadelta([x], states, {"rho": 0.9}),
    }
    for name in list(found)[-3:]:
        found[name]()  # with the warm-up, that makes the two first steps, which are audited
    if scale == 1:
        found["`get_digits`"] = ext.get_digits
        found["`check_adadelta`"] = lambda: ext.check_adadelta(*RULE[:2])
        found["`check_muon`"] = lambda: ext.check_muon(muon, init_muon_states)
    if library.NAME != "numpy":
        found["`train_concise_ch11`"] = lambda: ext.train_concise_ch11(
            "adadelta", {"rho": 0.9}, data, 1, plot=False
        )
    return found


def main() -> None:
    libraries = list(filter(backends.installed, backends.NAMES))
    took = {}
    for name in libraries:
        for scale in (1, 10):
            with backends.using(name), contextlib.redirect_stdout(io.StringIO()):
                took[name, scale] = medians(jobs(scale), rounds=3 if scale == 1 else 1)
    rows = (
        [job, *(f"{1000 * column[job]:,.1f}" if job in column else "" for column in took.values())]
        for job in took[libraries[-1], 1]
    )
    print_table(["Milliseconds", *(f"{name}, {scale}x" for name, scale in took)], rows)


if __name__ == "__main__":
    main()
