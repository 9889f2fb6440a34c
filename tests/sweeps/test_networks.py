"""A PyTorch network is stacked only while the stack does what the network does."""

import pytest

from d2l_ext.rules.sgd import sgd
from tests.sweeps.test_exactness import compare

torch = pytest.importorskip("torch")
nn = torch.nn
calls = 0


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(5, 4), nn.Linear(4, 1)
        self.mask = torch.tensor([1.0, 1, 0, 1])

    def middle(self, h):
        return h * self.mask

    def forward(self, x):
        return self.last(self.middle(self.first(x)))


def with_an_idle_hook():
    net = Plain()
    for p in net.parameters():
        p.register_hook(lambda g: g.clamp(-1, 1))
    return net


class HookedActivation(Plain):
    def middle(self, h):
        if h.requires_grad:
            h.register_hook(lambda g: g.clamp(-0.2, 0.2))
        return h


class Counting(Plain):
    steps = 0

    def middle(self, h):
        self.steps += self.training
        return h / (1 + (self.steps > 5))


class CountingInAGlobal(Plain):
    def middle(self, h):
        global calls
        calls += self.training
        return h / (1 + calls / 10)


class RebindingABuffer(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))

    def middle(self, h):
        if self.training:
            self.mean = torch.maximum(self.mean, h.detach().mean(0))
        return h - self.mean


class AlwaysAveraging(RebindingABuffer):
    def middle(self, h):
        self.mean.mul_(0.9).add_(0.1 * h.detach().mean(0))
        return h - self.mean.clone()


class ClampingItsWeights(Plain):
    def middle(self, h):
        with torch.no_grad():
            self.last.bias.copy_(self.last.bias.clamp(0.2, 0.3))
        return h


class BranchingInEvaluation(Plain):
    def middle(self, h):
        return h / 2 if not self.training and h.abs().max() > 1 else h


def afresh():
    globals()["calls"] = 0
    return sgd


@pytest.mark.parametrize(
    ("model", "notice"),
    [
        (Plain, ""),
        (with_an_idle_hook, "has hooks"),
        (HookedActivation, "has hooks"),
        (Counting, "memory outside its buffers"),
        (CountingInAGlobal, "memory outside its buffers"),
        (RebindingABuffer, "replaces a buffer"),
        (AlwaysAveraging, ""),
        (ClampingItsWeights, ""),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(5, 1)), ""),
        (BranchingInEvaluation, ""),
    ],
)
def test_a_network_gives_its_own_numbers(model, notice, capsys):
    compare(afresh, None, {"lr": [0.01, 0.3]}, seeds=[0, 1], model=model, within=1e-4)
    said = capsys.readouterr().err
    assert notice in said
    assert bool(said) == bool(notice)


def test_the_audit_finds_a_fault_in_the_stack(monkeypatch, capsys):
    from d2l_ext.backends.torch.stack import Runs

    right = Runs.gradients
    monkeypatch.setattr(Runs, "gradients", lambda *given: [g.roll(1, 0) for g in right(*given)])
    compare(afresh, None, {"lr": [0.01, 0.1]}, model=Plain, within=1e-6)
    assert "disagree about its gradient" in capsys.readouterr().err
