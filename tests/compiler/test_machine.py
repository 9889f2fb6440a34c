"""Compiled graphs against NumPy, in both layouts and with both register budgets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2l_ext import backends, native
from d2l_ext.compiler import graph, machine
from d2l_ext.compiler.functions import xp
from d2l_ext.compiler.machine import Layout, Machine
from d2l_ext.compiler.symbols import Recording, Symbol, recorded


def formulas(a, b, xp):
    """The next a and b. Each reads the other, so neither may be overwritten early."""
    c = xp.tanh(a.T @ a) @ b.T  # (columns, rows)
    d = (a @ b.T)[::-1].sum(axis=0, keepdims=True) + b.T.reshape(a.shape).max(axis=1)
    e = b.copy()
    e[1::2, :1] = a.min()
    return xp.where(a > 0, c.T, e) + a[:, ::-1], xp.exp(-abs(d.T)) * b + a.mean()


def run(starts, in_unison):
    slots = [graph.slot(name, x.shape[1:], "float32") for name, x in zip("ab", starts, strict=True)]
    with recorded(Recording(backends.get("numpy"))):
        results = formulas(*map(Symbol, slots), xp)
    layout = Layout.of(slots, in_unison)
    runs = Machine(layout, len(starts[0]))
    runs["a"], runs["b"] = starts
    runs.run(layout.program({slot: x._node for slot, x in zip(slots, results, strict=True)}))
    return runs["a"], runs["b"]


@settings(max_examples=12)
@given(rows=st.integers(2, 70), columns=st.integers(1, 70), runs=st.integers(1, 20))
def test_any_shape_matches_numpy_and_the_layout_leaves_no_trace(rows, columns, runs):
    starts = np.random.default_rng(0).normal(size=(2, runs, rows, columns)).astype("float32")
    alone, together = run(starts, in_unison=False), run(starts, in_unison=True)
    assert np.array_equal(alone, together)
    expected = [formulas(a, b, np) for a, b in starts.astype(float).swapaxes(0, 1)]
    assert np.allclose(np.swapaxes(alone, 0, 1), expected, rtol=1e-3, atol=1e-3)


def test_a_processor_with_narrower_vectors_gets_the_same_bits(monkeypatch):
    starts = np.random.default_rng(1).normal(size=(2, 3, 21, 37)).astype("float32")
    expected = run(starts, in_unison=False)
    if "+avx2" not in native.processor()[1]:
        pytest.skip("needs AVX2")
    monkeypatch.setattr(native, "processor", lambda: ("haswell", ""))
    monkeypatch.setattr(machine, "lowered", machine.lowered.__wrapped__)  # without its cache
    for in_unison in (False, True):
        assert np.array_equal(run(starts, in_unison), expected)
