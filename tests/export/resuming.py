"""Runs that are saved half way. `python resuming.py FOLDER` saves them with the d2l_ext at hand."""

import sys
from pathlib import Path

import numpy as np

from d2l_ext import as_gluon_optimizer, as_torch_optimizer, backends
from d2l_ext.fused import fused_adadelta
from d2l_ext.rules.adadelta import init_adadelta_states
from d2l_ext.rules.clipping import with_clipping
from d2l_ext.rules.muon import init_muon_states, muon
from d2l_ext.rules.schedule_free import init_schedule_free_states, schedule_free
from d2l_ext.rules.schedules import with_warmup

RULES = {
    "wrapped": (
        with_clipping(with_warmup(muon)),
        init_muon_states,
        {"lr": 0.1, "warmup_steps": 5, "max_norm": 1},
    ),
    "averaged": (
        with_warmup(schedule_free),
        init_schedule_free_states,
        {"lr": 0.1, "warmup_steps": 5},
    ),
    "fused": (fused_adadelta, init_adadelta_states, {"rho": 0.8}),
}
SHAPES = [(3, 2), (3,)]
HALF = 3


def gradient(step, shape):
    return np.random.default_rng(step).normal(size=shape).astype("float32")


class Gluon:
    def __init__(self, name):
        mx = backends.get("mxnet").mx
        self.params = [mx.gluon.Parameter(f"p{k}", shape=shape) for k, shape in enumerate(SHAPES)]
        for p in self.params:
            p.initialize(mx.init.One())
        optimizer = as_gluon_optimizer(*RULES[name]) if name in RULES else name
        self.trainer = mx.gluon.Trainer(self.params, optimizer)
        self.save, self.load = self.trainer.save_states, self.trainer.load_states

    def moves(self, steps):
        for step in steps:
            for p in self.params:
                p.data()[:], p.grad()[:], p.data()._fresh_grad = 1, gradient(step, p.shape), True
            self.trainer.step(1)
        return np.hstack([p.data().asnumpy().ravel() for p in self.params])


class Torch:
    def __init__(self, name):
        self.torch = backends.get("torch").torch
        self.params = [self.torch.ones(shape, requires_grad=True) for shape in SHAPES]
        self.is_whole = name.startswith("whole")
        groups = [{"params": self.params[:1]}, {"params": self.params[1:], "lr": 0.3, "eps": 0.01}]
        rule = RULES.get(name, RULES["fused" if name == "whole" else "averaged"])
        self.optimizer = as_torch_optimizer(*rule, groups if "groups" in name else self.params)

    def save(self, path):
        self.torch.save(self.optimizer if self.is_whole else self.optimizer.state_dict(), path)

    def load(self, path):
        if self.is_whole:
            self.optimizer = self.torch.load(path, weights_only=False)
            self.params = [p for group in self.optimizer.param_groups for p in group["params"]]
        else:
            self.optimizer.load_state_dict(self.torch.load(path))

    def moves(self, steps):
        for step in steps:
            for p in self.params:
                p.data[:], p.grad = 1, self.torch.tensor(gradient(step, p.shape))
            self.optimizer.step()
        return np.hstack([backends.to_numpy(p).ravel() for p in self.params])


CASES = {
    "mxnet": (Gluon, [*RULES, "fusedadadelta"]),
    "torch": (Torch, [*RULES, "groups", "whole", "whole-groups"]),
}

if __name__ == "__main__":
    for library, (make, names) in CASES.items():
        for name in names if backends.installed(library) else ():
            (run := make(name)).moves(range(HALF))
            run.save(str(Path(sys.argv[1], f"{library}-{name}")))
