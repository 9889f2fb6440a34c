"""A step of each exported rule against the framework's own optimizer, on the same threads.

python -m benchmarks.exports [--rules ...] [--models ...] [--compile], under PyTorch or MXNet.
Each contender has its own copy of the parameters. They take turns, and the median step counts.
"""

import argparse
import gc
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.timing import print_table, seconds
from d2l_ext import as_gluon_optimizer, as_torch_optimizer, backends, native

_BLOCK = [
    (1536, 512),
    (1536,),
    (512, 512),
    (512,),
    (2048, 512),
    (2048,),
    (512, 2048),
    *[(512,)] * 5,
]
MODELS = {
    "0.5M": [(500, 784), (500,), (300, 500), (300,), (10, 300), (10,)],
    "25M": _BLOCK * 8,  # a transformer of eight layers
    "200 arrays": [(32, 32), (32,)] * 100,
}
LR = 1e-4
# Our settings, PyTorch's class, and Gluon's name. The last two have no twin, and meet Adam's.
RULES: dict[str, tuple[dict[str, float], str, str | None]] = {
    "sgd": ({}, "SGD", "sgd"),
    "momentum": ({"momentum": 0.9}, "SGD", "sgd"),
    "adagrad": ({}, "Adagrad", "adagrad"),
    "rmsprop": ({"gamma": 0.9}, "RMSprop", "rmsprop"),
    "adadelta": ({"rho": 0.9}, "Adadelta", "adadelta"),
    "adam": ({}, "Adam", "adam"),
    "adamw": ({}, "AdamW", "adam"),
    "adafactor": ({}, "Adafactor", None),
    "muon": ({}, "Muon", None),
    "lion": ({}, "AdamW", "adam"),
    "schedule_free": ({}, "AdamW", "adam"),
}
COMPILED = ("adadelta", "adamw")
Step = Callable[[], float]  # takes one, and gives its seconds


def ours(name: str) -> tuple[Any, Any, dict[str, float]]:
    module = import_module(f"d2l_ext.rules.{name}")
    return (
        getattr(module, name),
        getattr(module, f"init_{name}_states"),
        {"lr": LR} | RULES[name][0],
    )


def momentum_of(name: str) -> dict[str, float]:
    return RULES[name][0] if name == "momentum" else {}


def on_torch(name: str, shapes: list, compiles: bool) -> Iterator[tuple[str, Step]]:
    import torch

    gradients = [[torch.randn(shape) for shape in shapes] for _ in range(2)]

    def stepping(make: Callable[[list], Callable[[], Any]]) -> Step:
        params = [torch.nn.Parameter(torch.randn(shape)) for shape in shapes]
        step, own = make(params), list(gradients)

        def timed() -> float:
            own.reverse()  # as after zero_grad, the gradients are elsewhere at each step
            for p, gradient in zip(params, own[0], strict=True):
                p.grad = gradient
            return seconds(step)

        return timed

    def peer(params: list, **kind: bool) -> Callable[[], Any]:
        if name != "muon":
            return getattr(torch.optim, RULES[name][1])(
                params, LR, **momentum_of(name), **kind
            ).step
        matrices = torch.optim.Muon([p for p in params if p.ndim == 2], LR)
        rest = torch.optim.Adam([p for p in params if p.ndim < 2], LR, fused=True)

        def step() -> None:
            with (
                mock.patch.object(torch.Tensor, "bfloat16", lambda x: x.clone())
                if kind
                else nullcontext()
            ):
                matrices.step()
            rest.step()

        return step

    yield "ours", stepping(lambda params: as_torch_optimizer(*ours(name), params).step)
    has_a_fused = RULES[name][1] in ("SGD", "Adagrad", "Adam", "AdamW")
    kinds = ["fused"] if has_a_fused else ["default", "foreach"]
    if name == "muon":  # its products are in bfloat16, which is far too slow where it is emulated
        kinds = ["float32", *["default"] * torch.ops.mkldnn._is_mkldnn_bf16_supported()]
    for kind in kinds:
        options = {} if kind == "default" else {kind: True}
        yield kind, stepping(lambda params, options=options: peer(params, **options))
    if compiles and name in COMPILED:
        torch.compiler.reset()
        yield "compiled", stepping(lambda params: torch.compile(peer(params)))


def on_gluon(name: str, shapes: list, compiles: bool) -> Iterator[tuple[str, Step]]:
    import mxnet as mx

    def stepping(optimizer: Any) -> Step:
        params = [mx.gluon.Parameter(f"p{at}", shape=shape) for at, shape in enumerate(shapes)]
        for p in params:
            p.initialize(mx.init.Normal(1))
        trainer = mx.gluon.Trainer(params, optimizer)
        gradients = [mx.nd.array(np.random.normal(size=shape)) for shape in shapes]

        def timed() -> float:
            for p, gradient in zip(params, gradients, strict=True):
                gradient.copyto(p.grad())
                p.data()._fresh_grad = True
            mx.nd.waitall()
            return seconds(lambda: (trainer.step(32), mx.nd.waitall()))

        return timed

    if twin := RULES[name][2]:
        yield "ours", stepping(as_gluon_optimizer(*ours(name)))
        kind = "default" if twin in ("adagrad", "adadelta") else "fused"
        yield kind, stepping(mx.optimizer.create(twin, learning_rate=LR, **momentum_of(name)))


def compared(contenders: dict[str, Step], rounds: int) -> tuple[dict[str, float], dict[str, list]]:
    """Each one's median step, and its first three."""
    first = {name: [step() for _ in range(3)] for name, step in contenders.items()}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, step in contenders.items():
            until, turn = time.perf_counter() + 0.15, [step()]
            while time.perf_counter() < until:
                turn.append(step())
            times[name].append(statistics.median(turn))
    return {name: statistics.median(each) for name, each in times.items()}, first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--compile", action="store_true", help="needs a C++ compiler, and minutes")
    arguments = parser.parse_args()
    contenders = on_torch if backends.framework().NAME == "torch" else on_gluon

    def rows(model: str) -> Iterator[list[str]]:
        for name in arguments.rules:
            native.compiled.cache_clear()  # so that each first step compiles from nothing
            if not (steps := dict(contenders(name, MODELS[model], arguments.compile))):
                continue
            gc.collect()
            gc.freeze()  # or a first step may pay for a walk over all that torch.compile has left
            times, first = compared(steps, arguments.rounds)
            quickest = min(times.keys() - {"ours", "compiled"}, key=times.__getitem__)
            for kind in [quickest, *times.keys() & {"compiled"}]:
                start = first["compiled" if kind == "compiled" else "ours"]
                figures = (f"{times[x] * 1e3:.3f}" for x in ("ours", kind))
                ratio = f"{times[kind] / times['ours']:.2f}x"
                yield [name, kind, *figures, ratio, f"{start[0]:.2f}", f"{max(start):.2f}"]

    starts = "First step, s", "Slowest of three, s"  # in a compiled row, the peer's
    with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        for model in arguments.models:
            print_table([model, "Peer", "Ours, ms", "Peer, ms", "Speed-up", *starts], rows(model))


if __name__ == "__main__":
    main()
