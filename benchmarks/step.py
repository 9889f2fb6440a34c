"""One Adadelta step in each library: `python -m benchmarks.step [--peers PYTHON ...]`.

Each PYTHON is another interpreter, with PyTorch or optax; the fused rule is timed on tensors too
where llvmlite is beside PyTorch. Every library gets the same shapes and values, keeps its default
threading, and is timed until its result is ready. They take turns, and each round gives one ratio.
"""

import argparse
import json
import math
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np

from benchmarks.timing import print_table, seconds

MODELS = {
    "6": [(5, 1), (1,)],
    "10,000": [(99, 100), (100,)],
    "545,810": [(500, 784), (500,), (300, 500), (300,), (10, 300), (10,)],
    "10,000,000": [(1000, 999), (1000,)] * 10,
}
RHO, EPS = 0.95, 1e-6
BYTES_PER_PARAMETER = 28  # four float32 read and three written
SECONDS_PER_TURN = 0.1
Step = Callable[[], object]
Shapes = Sequence[tuple[int, ...]]


def random_arrays(shapes: Shapes, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, np.float32) / 100 for shape in shapes]


def rule_step(library: str, shapes: Shapes, fused: bool) -> Step:
    from d2l_ext import backends, fuse
    from d2l_ext.rules.adadelta import adadelta

    backend, rule = backends.get(library), fuse(adadelta) if fused else adadelta
    params = list(map(backend.parameter, random_arrays(shapes, 0)))
    for p, g in zip(params, random_arrays(shapes, 1), strict=True):
        backend.set_gradient(p, g)
    states = [[backend.array(np.zeros(shape)) for _ in "su"] for shape in shapes]
    step = partial(rule, params, states, {"rho": RHO, "eps": EPS})
    return step if fused else lambda: (step(), backend.wait())  # the fused rule has waited


def numpy_steps(shapes: Shapes) -> dict[str, Step]:
    return {"fused rule, NumPy": rule_step("numpy", shapes, fused=True)}


def mxnet_steps(shapes: Shapes) -> dict[str, Step]:
    import mxnet as mx

    import d2l_ext.fused  # noqa: F401  # registers "fusedadadelta"

    def from_trainer(name: str) -> Step:
        params = [mx.gluon.Parameter(f"p{k}", shape=shape) for k, shape in enumerate(shapes)]
        for p, w, g in zip(params, random_arrays(shapes, 0), random_arrays(shapes, 1), strict=True):
            p.initialize(mx.init.Constant(mx.nd.array(w)))
            p.grad()[:] = g
        trainer = mx.gluon.Trainer(params, name, {"rho": RHO, "epsilon": EPS})

        def step() -> None:
            for p in params:
                p.data()._fresh_grad = True  # as a backward pass would
            trainer.step(1)
            mx.nd.waitall()

        return step

    return {
        "fused rule, MXNet": rule_step("mxnet", shapes, fused=True),
        "fused, through gluon.Trainer": from_trainer("fusedadadelta"),
        "plain rule, MXNet": rule_step("mxnet", shapes, fused=False),
        "Gluon AdaDelta": from_trainer("adadelta"),
    }


def torch_steps(shapes: Shapes) -> dict[str, Step]:
    import torch

    tensors = [torch.tensor(values, requires_grad=True) for values in random_arrays(shapes, 0)]
    for tensor, g in zip(tensors, random_arrays(shapes, 1), strict=True):
        tensor.grad = torch.tensor(g)
    steps = {"PyTorch (foreach)": torch.optim.Adadelta(tensors, 1, RHO, EPS, foreach=True).step}
    if find_spec("llvmlite"):
        steps["fused rule, PyTorch"] = rule_step("torch", shapes, fused=True)
    return steps


def optax_steps(shapes: Shapes) -> dict[str, Step]:
    import jax
    import optax

    rule = optax.adadelta(1.0, RHO, EPS)
    params, grads = (list(map(jax.numpy.array, random_arrays(shapes, seed))) for seed in (0, 1))

    def optax_step(donate: tuple[int, ...]) -> Step:
        carried = [list(map(jax.numpy.copy, params)), rule.init(params)]

        @partial(jax.jit, donate_argnums=donate)
        def update(params: list, state: object, grads: list) -> tuple:
            updates, state = rule.update(grads, state, params)
            return optax.apply_updates(params, updates), state

        def step() -> None:
            carried[:] = jax.block_until_ready(update(*carried, grads))

        return step

    return {"optax (jit)": optax_step(()), "optax (jit, buffers donated)": optax_step((0, 1))}


def steps_here(model: str, libraries: Sequence[str]) -> dict[str, Step]:
    makers = {
        "mxnet": mxnet_steps,
        "numpy": numpy_steps,
        "torch": torch_steps,
        "optax": optax_steps,
    }
    found = [makers[name](MODELS[model]) for name in libraries if find_spec(name)]
    return {name: step for steps in found for name, step in steps.items()}


def take_turn(steps: dict[str, Step]) -> dict[str, float]:
    """Median seconds of each step over a short burst."""
    timings = {}
    for name, step in steps.items():
        step()
        burst, deadline = [], time.perf_counter() + SECONDS_PER_TURN
        while len(burst) < 2 or time.perf_counter() < deadline:
            burst.append(seconds(step))
        timings[name] = median(burst)
    return timings


def serve_peers() -> None:
    """Take a turn whenever the main process asks, so that drift hits both alike."""
    current, steps = None, {}
    while model := input():
        if model != current:
            current, steps = model, steps_here(model, ["torch", "optax"])
        print(json.dumps(take_turn(steps)), flush=True)


def memory_bandwidth(threads: int) -> float:
    """Bytes a second for `a += b` on arrays far larger than any cache: two reads and a write."""
    a, b = (np.ones((threads, 50_000_000 // threads), np.float32) for _ in "ab")
    with ThreadPoolExecutor(threads) as pool:
        best = min(seconds(lambda: list(pool.map(np.add, a, b, a))) for _ in range(10))
    return 3 * a.nbytes / best


def measure(model: str, peers: Sequence[subprocess.Popen], rounds: int) -> list[dict[str, float]]:
    steps, turns = steps_here(model, ["mxnet", "numpy", "torch", "optax"]), []
    for _ in range(rounds):
        turns.append(take_turn(steps))
        for peer in peers:
            print(model, file=peer.stdin, flush=True)
            turns[-1] |= json.loads(peer.stdout.readline())
    return turns


def report(results: dict[str, list[dict[str, float]]]) -> None:
    from d2l_ext.compiler.tasks import thread_limit

    names = list(next(iter(results.values()))[0])

    def time_of(name: str, turns: list[dict[str, float]]) -> float:
        return median(turn[name] for turn in turns)

    def cell(name: str, turns: list[dict[str, float]]) -> str:
        ratios = [turn[name] / turn[names[0]] for turn in turns]
        spread = f", {median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
        return f"{time_of(name, turns) * 1e3:.3f}" + spread * (name != names[0])

    rows = [[name, *(cell(name, turns) for turns in results.values())] for name in names]
    bandwidth = memory_bandwidth(thread_limit())
    moved = [
        BYTES_PER_PARAMETER * sum(map(math.prod, MODELS[model])) / time_of(names[0], turns)
        for model, turns in results.items()
    ]
    label = f"first row's share of {bandwidth / 1e9:.1f} GB/s (`a += b`, {thread_limit()} threads)"
    rows.append([label, *(f"{rate / bandwidth:.0%}" for rate in moved)])
    print_table(["ms a step, multiple of the first row (range), by parameters", *results], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", nargs="+", default=[])
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS, metavar="PARAMETERS")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve_peers()
    with ExitStack() as stack:
        peers = []
        for python in arguments.peers:
            command = [python, "-m", "benchmarks.step", "--serve"]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            peers.append(stack.enter_context(subprocess.Popen(command, text=True, **pipes)))
            stack.callback(print, file=peers[-1].stdin, flush=True)  # an empty line ends it
        times = {model: measure(model, peers, arguments.rounds) for model in arguments.only}
    report(times)


if __name__ == "__main__":
    main()
