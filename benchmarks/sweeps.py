"""`sweep` against optax (`--peers PYTHON`), and matrix rules against SGD."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.timing import medians, print_table, seconds
from d2l_ext import MLP, get_data_ch11, sweep
from d2l_ext.resources import ROOT

# Hidden widths, settings, seeds, batch size, epochs.
CASES = [
    ([], 1_000, 1, 10, 2),
    ([], 10_000, 1, 10, 2),
    ([], 100_000, 1, 10, 2),
    ([8], 5, 20, 30, 20),
    ([8], 250, 20, 30, 20),
    ([16], 16, 20, 30, 20),
    ([128], 16, 20, 30, 20),
    ([256], 1_000, 1, 30, 5),
    ([16, 12], 100, 20, 30, 10),
    ([64, 64], 25, 20, 30, 5),
    ([8, 8, 8], 100, 1, 30, 20),
    ([32, 32, 32], 50, 20, 30, 5),
    ([256, 256, 256], 25, 4, 30, 1),
]


def run(name: str, grid: dict, widths: list, seeds: int, batch: int, epochs: int) -> None:
    module = import_module(f"d2l_ext.rules.{name}")
    rule, init = getattr(module, name), getattr(module, f"init_{name}_states")
    options = {"seeds": range(seeds), "model": MLP(widths), "points": 1}
    sweep(rule, init, grid, *get_data_ch11(batch), epochs, **options)


def ours(widths: list, settings: int, *rest: int) -> None:
    """Prints seconds at first use, seconds warm, and peak megabytes."""
    import resource

    from d2l_ext import backends

    backends.default()  # like starting JAX, loading MXNet is not the sweep's cost
    work = partial(
        run, "adadelta", {"rho": 0.9, "eps": np.logspace(-8, -3, settings)}, widths, *rest
    )
    first = seconds(work)
    warm = statistics.median(seconds(work) for _ in range(3))
    print(first, warm, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)  # Linux: KiB


def figures(*command: str, checkout: Path = ROOT) -> list[float]:
    return list(map(float, subprocess.check_output(command, cwd=checkout).split()))


def against_optax(peers: str, other: Path | None, rows: Path, case: tuple) -> list[str]:
    command = sys.executable, "-m", __spec__.name, "--case", json.dumps(case)
    first, warm, peak = figures(*command)
    others = [f"{figures(*command, checkout=other)[1]:.3f}"] if other else []
    compiling, compiled = figures(peers, "-m", "benchmarks.sweep_peer", str(rows), json.dumps(case))
    widths, settings, seeds, _, epochs = case
    return [
        f"{', '.join(map(str, widths)) or 'linear'}; {settings:,} x {seeds}; {epochs}",
        *(f"{first:.2f}", f"{warm:.3f}", f"{peak:.0f}"),
        f"{compiling:.2f} ({compiling / first:.1f}x)",
        f"{compiled:.3f} ({compiled / warm:.1f}x)",
        *others,
    ]


def matrix_rules(widths: list) -> list[str]:
    names, grid = ("sgd", "adafactor", "muon"), {"lr": np.logspace(-3, -1, 16)}
    took = medians({name: partial(run, name, grid, widths, 20, 30, 5) for name in names}, rounds=3)
    return [
        ", ".join(map(str, widths)),
        *(f"{took[n]:.3f} ({took[n] / took['sgd']:.1f}x)" for n in names),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has optax")
    parser.add_argument("--against", metavar="DIR", type=Path, help="another checkout, to time too")
    parser.add_argument("--case", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        return ours(*arguments.case)
    if arguments.peers:
        with tempfile.TemporaryDirectory() as folder:
            np.save(rows := Path(folder, "rows.npy"), get_data_ch11()[0].rows.values)
            header = ["Widths; settings x seeds; epochs", "First use", "Warm", "Peak MB"]
            table = map(partial(against_optax, arguments.peers, arguments.against, rows), CASES)
            header += [
                "optax, compiling",
                "optax, warm",
                *["The other checkout, warm"] * bool(arguments.against),
            ]
            print_table(header, table)
    print_table(
        ["Widths", "SGD", "Adafactor", "Muon"],
        map(matrix_rules, ([16], [16, 12], [32, 32], [64, 64], [128, 128])),
    )


if __name__ == "__main__":
    main()
