"""Seeded rules that the compiler must take, in each library's spelling."""

import linecache
import random

import pytest

SPELLINGS = {
    "d2l_ext": "from d2l_ext import np",
    "numpy": "import numpy as np",
    "mxnet": "from mxnet import np",
    "torch": "import torch as np",
}
EACH_SPELLING = [
    pytest.param(name, marks=[getattr(pytest.mark, name)] if name in ("mxnet", "torch") else [])
    for name in SPELLINGS
]
NUMBERS = [
    "0.5", "2", "h['k']", "1 / t", "x / 2**31", "(x % 7) / 7", "((x >> 9) & 3)", "((x ^ t) % 3)",
    "0.9 ** (t // 2)", "float(abs(g).max())", "int(t / 2)", "math.cos(t) ** 2",
]  # fmt: skip
ON_NUMBERS = ["({} + {})", "min({}, {})", "max({}, {})", "({} if t % 2 else {})", "({} / (1 + {}))"]
ARRAYS = ["g", "p", "m", "v", "np.tanh(g)", "g.reshape(-1).reshape(g.shape)", "(g - g.mean() / 2)"]
ON_ARRAYS = [
    "({} - {})", "np.maximum({}, {})", "({} / np.sqrt(1 + {} ** 2))", "({} if h['k'] > 1 else {})",
    "np.where(g > 0, {}, {})", "({} * (g > 0) + {} / 2)",
]  # fmt: skip
WITH_A_NUMBER = ["({} / (1 + {}))", "np.clip({}, -1, 0.1 + {})"]
WRITES = [
    "m[:] = {}", "m += 0.1 * {}", "m = {} / 2", "v = v / 2 + {} / 9", "m, v = v, m",
    "p.grad = 1 * {}", "g *= np.tanh({})", "same = m[:]; same *= 0.5", "same = v; same -= {} / 9",
    "head = m[:1]; m += 0.1 * {}; v[:1] = head", "head = v[:1]; head *= 0.5",
    "flat = m.reshape(-1); flat += 0.1", "m[-1:] -= 0.1 * g[:1]",
]  # fmt: skip
TENSORS_ONLY = [
    "old = p.detach(); p.data = p.data - 0.01 * {}; v[:] = p - old",
    "old = p.data; p.data -= 0.01 * {}; v[:] = p - old",
    "m.mul_(0.5).add_({}, alpha=0.1)",
    "v += g.norm(dim=tuple(range(1, g.ndim)), keepdim=True) / 9",
]
STORES = ['{"m": m, "v": v}', '{"v": v, "m": m}', 'dict(states["each"][i], v=v, m=m)']
COUNTERS = ["h['t'] = t = h.get('t', 0) + 1", "states['t'] += 1; t = states['t']"]


def generated(spelling, seed):
    """A rule and its init function. The rule reads `lr` and `k`."""
    rng = random.Random(seed)

    def number(depth):
        if not rng.randrange(depth + 1):
            return rng.choice(NUMBERS)
        return rng.choice(ON_NUMBERS).format(number(depth - 1), number(depth - 1))

    def array(depth):
        if not rng.randrange(depth + 1):
            return rng.choice(ARRAYS)
        if rng.random() < 0.4:
            return rng.choice(WITH_A_NUMBER).format(array(depth - 1), number(1))
        return rng.choice(ON_ARRAYS).format(array(depth - 1), array(depth - 1))

    writes = rng.sample(WRITES + TENSORS_ONLY * 2 * (spelling == "torch"), 3)
    first, second, third = (write.format(array(2)) for write in writes)
    source = f"""import math
{SPELLINGS[spelling]}
def init(params):
    each = [{{"m": np.zeros_like(p), "v": np.zeros_like(p) + 0.1}} for p in params]
    return {{"t": 0, "x": {rng.randrange(2**31)}, "each": each}}
def rule(params, states, h):
    {rng.choice(COUNTERS)}
    x = states["x"] = (1103515245 * states["x"] + 12345) % 2**31
    for i, p in enumerate(params):
        g, m, v = p.grad, states["each"][i]["m"], states["each"][i]["v"]
        {first}
        {second}
        {third}
        p -= h['lr'] / h['k'] * (p.grad + 0.3 * np.tanh({array(3)} + m - v))
        states["each"][i] = {rng.choice(STORES)}
"""
    name, names = f"<{spelling} {seed}>", {"__name__": "generated"}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), names)
    return names["rule"], names["init"]
