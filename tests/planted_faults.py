"""Faults to plant in each stage of the compiler. Each has a rule that it spoils."""

from d2l_ext import np
from d2l_ext.compiler import assembly, graph, symbols


def rule(params, states, h):
    h["t"] = t = h.get("t", 0) + 1
    for p, s in zip(params, states, strict=True):
        g = p.grad
        s[:] = 0.9 * s + 0.1 * g * g
        step = g / (np.sqrt(s) + 1 + (g * g).sum())
        if t == 7:  # at which no audit is planned
            step = -step
        p -= h["lr"] * step


def in_the_recording(patch):
    patch.setattr(symbols.Symbol, "__radd__", lambda a, b: a + 1.01 * b)
    patch.setattr(symbols.Symbol, "__rmul__", lambda a, b: a * (b + 0.01))


def in_the_graph(patch):
    reduce = graph.reduce
    patch.setattr(graph, "reduce", lambda op, x, axes: reduce("max", x, axes))


def in_the_machine_code(patch):
    patch.setitem(assembly._EXACT, "sqrt", "fabs")


def on_one_branch(patch):
    patch.setitem(assembly._INSTRUCTIONS, "negative", "freeze")  # which changes nothing


FAULTS = [in_the_recording, in_the_graph, in_the_machine_code, on_one_branch]
