"""A whole run of the paper's experiment: `python -m benchmarks.mnist_run [--data DIR]`."""

import argparse
from time import perf_counter

from benchmarks.timing import print_table
from d2l_ext import backends
from d2l_ext.data.mnist import Digits, load_mnist, load_sample
from d2l_ext.reproduction.network import run
from d2l_ext.reproduction.paper import Setting

SETTING = Setting("adadelta", rho=0.95, eps=1e-6)


def timed_run(rule: str | None, train: Digits, test: Digits) -> tuple[float, float]:
    started = perf_counter()
    error = run(SETTING, 0, train, test, rule)
    return perf_counter() - started, error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIR", help="MNIST's four files (default: download)")
    parser.add_argument("--sample", action="store_true", help="use the shipped sample instead")
    arguments = parser.parse_args()
    digits = load_sample() if arguments.sample else load_mnist(arguments.data)
    # The fused run goes first, so it pays for compiling and for any warming up.
    rules = {"fused": None, f"{backends.framework().LABEL}'s own": "adadelta"}
    runs = {name: timed_run(rule, *digits) for name, rule in rules.items()}
    print_table(
        ["Adadelta", "seconds", "multiple", "test error, %"],
        [
            [name, f"{time:.1f}", f"{time / runs['fused'][0]:.1f}x", f"{error:.2f}"]
            for name, (time, error) in runs.items()
        ],
    )


if __name__ == "__main__":
    main()
