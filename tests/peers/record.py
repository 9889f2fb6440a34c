"""Record other libraries' trajectories into trajectories.json.

Run it with a Python that has torch, keras, optax, dog-optimizer, prodigyopt and schedulefree.
A problem is a flat point, cut into parameters of the given shapes. Its gradient at step t is
curvature * (x - targets[t]).
"""

import json
import math
import os
from importlib.metadata import version
from pathlib import Path
from unittest import mock

os.environ.update(KERAS_BACKEND="torch", JAX_ENABLE_X64="1")

import keras
import numpy as np
import optax
import torch
from dog import DoG
from prodigyopt import Prodigy
from schedulefree import AdamWScheduleFree
from torch.optim import SGD, Adadelta, Adafactor, Adam, AdamW, Muon, lr_scheduler


def drawn(shapes, steps=24):
    """A problem whose numbers are exact in float32."""
    rng, size = np.random.default_rng(1), sum(map(math.prod, shapes))
    return {
        "shapes": shapes,
        "start": (rng.integers(-32, 32, size) / 64).tolist(),
        "curvature": (2.0 ** rng.integers(-3, 3, size)).tolist(),
        "targets": (rng.integers(-64, 96, (steps, size)) / 64).tolist(),
    }


PROBLEMS = {
    "line": {
        "shapes": [(3, 1), (1,)],
        "start": [0.5, -0.25, 0.125, 0.0],
        "curvature": [1.0, 16.0, 2**-7, 0.5],
        "targets": (np.random.default_rng(0).integers(-64, 96, size=(50, 4)) / 64).tolist(),
    },
    "matrices": drawn([(3, 2), (2, 4)]),
    "layers": drawn([(3, 2), (2,), (2, 2, 1, 2)]),
}


def in_torch(optimizer_class, schedule=None, **settings):
    def begin(arrays):
        params = [torch.tensor(array, requires_grad=True) for array in arrays]
        optimizer = optimizer_class(params, **settings)
        scheduler = schedule and schedule(optimizer)
        getattr(optimizer, "train", lambda: None)()

        def step(_, gradients):
            for p, gradient in zip(params, gradients, strict=True):
                p.grad = torch.tensor(gradient)
            optimizer.step()
            if scheduler:
                scheduler.step()
            return [p.detach().numpy().copy() for p in params]

        def average():
            optimizer.eval()
            return [p.detach().numpy() for p in params]

        return step, average if hasattr(optimizer, "eval") else None

    return begin


def in_keras(**settings):
    def begin(arrays):
        params = [keras.Variable(array, dtype=array.dtype.name) for array in arrays]
        optimizer = keras.optimizers.Adadelta(**settings)

        def step(_, gradients):
            optimizer.apply([torch.tensor(gradient) for gradient in gradients], params)
            return [p.value.detach().numpy().copy() for p in params]

        return step, None

    return begin


def in_optax(*transformations):
    def begin(arrays):
        optimizer = optax.chain(*transformations)
        state = optimizer.init(arrays)

        def step(arrays, gradients):
            nonlocal state
            updates, state = optimizer.update(gradients, state, arrays)
            return optax.apply_updates(arrays, updates)

        return step, None

    return begin


def optax_muon(lr):
    """Joined from optax's parts: its own `muon` corrects the momentum, unlike the authors'."""
    orthogonalise = optax.contrib.muon(lr, beta=0, nesterov=False, consistent_rms=0.2, eps=1e-30)
    halves = {
        "muon": optax.chain(optax.trace(0.95, nesterov=True), orthogonalise),
        "adam": optax.adam(lr, eps=1e-6),
    }
    return optax.partition(halves, lambda ps: ["muon" if p.ndim > 1 else "adam" for p in ps])


class FullPrecisionMuon(Muon):
    """PyTorch's Muon without its rounding to 16 bits, which would hide small mistakes."""

    def step(self):
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            super().step()


PLAIN, DECAYED = {"rho": 0.8, "eps": 1e-4}, {"rho": 0.9, "eps": 1e-6, "weightDecay": 0.1}
BETAS = {"beta1": 0.8, "beta2": 0.95}
# The library, our rule, our hyperparameters, and the library's call that should match them.
CASES = {
    "line": [
        ("torch", "adadelta", {"rho": 0.9, "eps": 1e-6}, in_torch(Adadelta)),
        ("torch", "adadelta", {**PLAIN, "lr": 0.5}, in_torch(Adadelta, lr=0.5, **PLAIN)),
        ("torch", "adadelta", DECAYED, in_torch(Adadelta, weight_decay=0.1)),
        ("keras", "adadelta", {"rho": 0.95, "eps": 1e-7}, in_keras(learning_rate=1.0)),
        ("keras", "adadelta", PLAIN, in_keras(learning_rate=1.0, rho=0.8, epsilon=1e-4)),
        ("optax", "adadelta", PLAIN, in_optax(optax.adadelta(1.0, **PLAIN))),
        ("optax", "adadelta", DECAYED, in_optax(optax.adadelta(1.0, weight_decay=0.1))),
        ("torch", "adam", {"lr": 0.01, "eps": 1e-3}, in_torch(Adam, lr=0.01, eps=1e-3)),
        (
            "torch",
            "adamw",
            {"lr": 0.01, "eps": 1e-8, "weight_decay": 0.3},
            in_torch(AdamW, lr=0.01, weight_decay=0.3),
        ),
        ("dog-optimizer", "dog", {}, in_torch(DoG)),
        ("dog-optimizer", "dog", {"reps_rel": 0.01}, in_torch(DoG, reps_rel=0.01)),
        ("optax", "lion", {"lr": 0.01}, in_optax(optax.lion(0.01, weight_decay=0))),
        (
            "optax",
            "lion",
            {"lr": 0.01, "weight_decay": 0.3, **BETAS},
            in_optax(optax.lion(0.01, 0.8, 0.95, weight_decay=0.3)),
        ),
        ("prodigyopt", "prodigy", {"lr": 1}, in_torch(Prodigy)),
        ("schedulefree", "schedule_free", {"lr": 0.02}, in_torch(AdamWScheduleFree, lr=0.02)),
        (
            "schedulefree",
            "warmup schedule_free",
            {"lr": 0.05, "warmup_steps": 10, "weight_decay": 0.3, **BETAS},
            in_torch(
                AdamWScheduleFree, lr=0.05, warmup_steps=10, weight_decay=0.3, betas=(0.8, 0.95)
            ),
        ),
        (
            "schedulefree",
            "decay schedule_free",
            {"lr": 0.05, "total_steps": 50},
            in_torch(AdamWScheduleFree, lambda o: lr_scheduler.LinearLR(o, 1, 0, 50), lr=0.05),
        ),
        (
            "torch",
            "decay adadelta",  # with no lr, so the wrapper shortens the step itself
            {**PLAIN, "total_steps": 40},
            in_torch(Adadelta, lambda o: lr_scheduler.LinearLR(o, 1, 0, 40), **PLAIN),
        ),
        (
            "torch",
            "cosine momentum",
            {"lr": 0.02, "momentum": 0.5, "total_steps": 50},
            in_torch(SGD, lambda o: lr_scheduler.CosineAnnealingLR(o, 50), lr=0.02, momentum=0.5),
        ),
        (
            "optax",
            "clipping warmup decay sgd",
            {"lr": 0.125, "max_norm": 6, "warmup_steps": 8, "total_steps": 45, "decay_steps": 16},
            in_optax(
                optax.clip_by_global_norm(6),
                optax.scale_by_schedule(optax.linear_schedule(0.125, 1, 7)),
                optax.sgd(optax.linear_schedule(0.125, 0, 16, transition_begin=29)),
            ),
        ),
    ],
    "matrices": [
        (
            "torch",
            "muon",
            {"lr": 0.02, "weight_decay": 0.1},
            in_torch(FullPrecisionMuon, lr=0.02, adjust_lr_fn="match_rms_adamw"),
        ),
    ],
    "layers": [
        ("torch", "adafactor", {"lr": 0.01}, in_torch(Adafactor)),
        (
            "torch",
            "adafactor",
            {"lr": 0.3, "eps2": 0.3},
            in_torch(Adafactor, lr=0.3, eps=(None, 0.3)),
        ),
        ("optax", "muon", {"lr": 0.02}, in_optax(optax_muon(0.02))),
        (
            "prodigyopt",
            "cosine prodigy",
            {"lr": 0.5, "d0": 0.01, "total_steps": 24, **BETAS},
            in_torch(
                Prodigy,
                lambda o: lr_scheduler.CosineAnnealingLR(o, 24),
                lr=0.5,
                d0=0.01,
                betas=(0.8, 0.95),
            ),
        ),
    ],
}


def trajectory(begin, problem, dtype):
    shapes = problem["shapes"]

    def cut(x):
        """The peers get each kernel as the matrix that our rules take it for."""
        pieces = np.split(x, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return [p.reshape(s[0], -1) if s[1:] else p for p, s in zip(pieces, shapes, strict=True)]

    def join(arrays):
        return np.concatenate([np.ravel(array) for array in arrays])

    x, curvature = np.array(problem["start"], dtype), np.array(problem["curvature"], dtype)
    (step, average), points = begin(cut(x)), []
    for target in np.array(problem["targets"], dtype):
        x = join(step(cut(x), cut(curvature * (x - target))))
        assert x.dtype == dtype
        points.append(x.tolist())
    return {"points": points} | ({"average": join(average()).tolist()} if average else {})


if __name__ == "__main__":
    runs = [
        {
            "library": f"{library} {version(library)}",
            "problem": name,
            "rule": rule,
            "dtype": dtype,
            "hyperparams": hyperparams,
            **trajectory(begin, PROBLEMS[name], dtype),
        }
        for name, cases in CASES.items()
        for library, rule, hyperparams, begin in cases
        for dtype in ("float32", "float64")
    ]
    text = json.dumps({"problems": PROBLEMS, "runs": runs}).replace('{"library"', '\n{"library"')
    Path(__file__).with_name("trajectories.json").write_text(text + "\n")
