"""A schedule, a way to clip, a cousin of Lion, a factored scale, and a cousin of Muon."""

import random

from d2l_ext.checks import Mistake

from drawing import as_answer, between, function_test, rule_test

# The share of the fall that is still to come, given the share `left` of its steps.
FALLS = {
    "\\sqrt{\\ell}": "left**0.5",
    "\\ell^2": "left**2",
    "\\tfrac12 (1 - \\cos \\pi\\ell)": "(1 - math.cos(math.pi * left)) / 2",
}


def schedule(rng: random.Random) -> dict[str, object]:
    warm, fall, floor = between(rng, 0.05, 0.2), between(rng, 0.25, 0.6), between(rng, 0.02, 0.2)
    formula, shape = rng.choice(sorted(FALLS.items()))
    code = f'''
def share_of_rate(t, total):
    """The share of the peak rate to use at step t = 1, 2, ..., total."""
    climb = min(1, t / ({warm} * total))
    left = min(1, (total - t) / ({fall} * total))
    return climb * ({floor} + (1 - {floor}) * {shape})
'''
    mistakes = [
        Mistake("warm-up never ends", "Nothing exceeds the peak.", {"min(1, t /": "(t /"}),
        Mistake("no hold", "Before the fall, the rate is level.", {"min(1, (total": "((total"}),
        Mistake(
            "step count off by one", "The first step already moves.", {"1, t /": "1, (t - 1) /"}
        ),
        Mistake("floor added on top", "The peak is 1, floor and all.", {f"(1 - {floor}) * ": ""}),
    ]
    return {
        "warm": warm,
        "fall": fall,
        "floor": floor,
        "shape": formula,
        "schedule_answer": as_answer(code),
        "schedule_test": function_test(
            f"import math\n{code}",
            "share_of_rate",
            ["2, 100", "30, 100", "90, 100", "100, 100"],
            "[(t, n) for n in [int(_rng.integers(200, 900))] for t in [*range(1, n, n // 25), n]]",
            mistakes,
        ),
    }


def clipping(rng: random.Random) -> dict[str, object]:
    ratio, least = between(rng, 0.1, 0.9), between(rng, 0.1, 0.5)
    code = f'''
def clipped(g, p):
    """The gradient g of the parameter p, shortened if it is too long. Neither is changed."""
    limit = {ratio} * max(float(np.sqrt((p * p).sum())), {least})
    length = float(np.sqrt((g * g).sum()))
    return g * (limit / max(length, limit))
'''
    mistakes = [
        Mistake(
            "short gradients stretched",
            "Only a long one is changed.",
            {"max(length, limit)": "max(length, 1e-30)"},
        ),
        Mistake(
            "clipped by coordinate",
            "The direction must not change.",
            {"g * (limit / max(length, limit))": "np.clip(g, -limit, limit)"},
        ),
        Mistake(
            "no least size", "A parameter at zero could never move.", {f", {least})": ", 1e-30)"}
        ),
    ]
    visible = [
        "np.array([30.0, -40.0]), np.array([0.6, 0.8])",
        "np.array([0.03, -0.04]), np.array([0.6, 0.8])",
        "np.array([[3.0], [4.0]]), np.array([[0.0], [0.0]])",
        "np.array([0.0]), np.array([1.0])",
    ]
    sizes = "[(9, 1), (0.01, 1), (1, 0.001), (0, 1)]"
    hidden = f"[(a * _rng.normal(size=(3, 2)), b * _rng.normal(size=(3, 2))) for a, b in {sizes}]"
    return {
        "ratio": ratio,
        "least": least,
        "clip_answer": as_answer(code),
        "clip_test": function_test(
            code, "clipped", visible, hidden, mistakes, keeps_arguments=True
        ),
    }


def lion(rng: random.Random) -> dict[str, object]:
    beta1, beta2, soft = between(rng, 0.5, 0.85), between(rng, 0.9, 0.98), between(rng, 0.05, 0.3)
    formula, squash = rng.choice(
        [
            (f"\\frac{{b}}{{|b| + {soft}}}", f"b / (np.abs(b) + {soft})"),
            (f"\\frac{{b}}{{\\sqrt{{b^2 + {soft}^2}}}}", f"b / np.sqrt(b * b + {soft}**2)"),
            (f"\\tanh \\frac{{b}}{{{soft}}}", f"np.tanh(b / {soft})"),
        ]
    )
    blend, average = (
        f"b = {beta1} * m + (1 - {beta1}) * g",
        f"m[:] = {beta2} * m + (1 - {beta2}) * g",
    )
    code = f"""
def init_soft_lion_states(feature_dim):
    return [np.zeros(shape) for shape in [(feature_dim, 1), (1,)]]


def soft_lion(params, states, hyperparams):
    lr, decay = hyperparams["lr"], hyperparams["weight_decay"]
    for p, m in zip(params, states):
        g = p.grad
        {blend}
        p -= lr * ({squash} + decay * p)
        {average}
"""
    mistakes = [
        Mistake(
            "m updated before the blend",
            "The blend uses the previous m.",
            {average: "pass", blend: f"{average}; {blend}"},
        ),
        Mistake(
            "blend stored in m", "m has a longer memory than the blend.", {average: "m[:] = b"}
        ),
        Mistake(
            "decay not scaled by lr",
            "Halving lr halves the decay too.",
            {"decay * p": "decay / lr * p"},
        ),
        Mistake("hard sign", "A small blend should give a small move.", {squash: "np.sign(b)"}),
    ]
    hidden = [{"lr": 0.1, "weight_decay": 0.2}, {"lr": 0.03, "weight_decay": 0.5}]
    visible = {"lr": 0.1, "weight_decay": 1}
    return {
        "beta1": beta1,
        "beta2": beta2,
        "squash": formula,
        "lion_answer": as_answer(code),
        "lion_test": rule_test(
            code,
            "soft_lion",
            "init_soft_lion_states",
            visible,
            hidden,
            mistakes,
            states=["m"],
            late_states=["m"],
        ),
    }


def factored(rng: random.Random) -> dict[str, object]:
    tiny, most = between(rng, 0.01, 0.3), between(rng, 0.4, 0.8)
    code = f'''
def factored_step(g):
    """The matrix g, divided by a scale that is rebuilt from its rows and columns."""
    squares = g * g + {tiny}
    r, c = squares.mean(axis=1, keepdims=True), squares.mean(axis=0, keepdims=True)
    d = g / np.sqrt(r * c / r.mean())
    return d / max(1, float(np.sqrt((d * d).mean())) / {most})
'''
    mistakes = [
        Mistake(
            "not factored",
            "Only the means of rows and columns may be used.",
            {"r * c / r.mean()": "squares"},
        ),
        Mistake("mean not divided out", "Check the units of your scale.", {" / r.mean()": ""}),
        Mistake("small steps stretched", "Only a large step is changed.", {"max(1, ": "("}),
    ]
    visible = ["np.array([[1.0, -2.0, 0.0], [4.0, 3.0, 1.0]])", "np.array([[0.01, 0.02]])"]
    hidden = "[(a * _rng.normal(size=(n, 3)),) for a, n in [(3, 4), (0.02, 2), (1, 3)]]"
    return {
        "tiny": tiny,
        "most": most,
        "factored_answer": as_answer(code),
        "factored_test": function_test(code, "factored_step", visible, hidden, mistakes),
    }


def muon(rng: random.Random) -> dict[str, object]:
    pull, rounds = between(rng, 0.5, 0.9), rng.randint(4, 8)
    mu, size = between(rng, 0.7, 0.95), between(rng, 0.15, 0.5)
    helper = f'''
def orthogonalise(x):
    """A new matrix, with the singular vectors of x and singular values nearer to 1."""
    x = x / (np.sqrt((x * x).sum()) + 1e-7)
    for _ in range({rounds}):
        x = x + {pull} * (x - x @ x.T @ x)
    return x
'''
    helper_mistakes = [
        Mistake(
            "not normalised",
            "The cubic runs away from large singular values.",
            {"x / (np.sqrt((x * x).sum()) + 1e-7)": "x"},
        ),
        Mistake(
            "elementwise product", "These are products of matrices.", {"x @ x.T @ x": "x * x * x"}
        ),
        Mistake(
            "wrong number of rounds",
            "Count them.",
            *({f"range({rounds})": f"range({rounds + n})"} for n in (-1, 1)),
        ),
    ]
    code = f"""
def init_matrix_states(params):
    return [np.zeros(p.shape) for p in params]


def matrix_momentum(params, states, hyperparams):
    for p, v in zip(params, states):
        v[:] = {mu} * v + p.grad
        if p.ndim == 2:
            d = max(p.shape) ** 0.5 * orthogonalise(v)
        else:
            d = v / (np.sqrt((v * v).mean()) + 1e-7)
        p -= {size} * hyperparams["lr"] * d
"""
    mistakes = [
        Mistake(
            "gradient orthogonalised",
            "The sum is, not its latest term.",
            {"orthogonalise(v)": "orthogonalise(p.grad)"},
        ),
        Mistake(
            "shorter side used",
            "What is the RMS of an orthogonal matrix?",
            {"max(p.shape)": "min(p.shape)"},
        ),
        Mistake(
            "result stored in v",
            "v stays a plain sum.",
            {"* orthogonalise(v)": "* orthogonalise(v); v[:] = orthogonalise(v)"},
        ),
    ]
    hidden = "[(_rng.normal(size=shape) * [0.1, 1, 3],) for shape in [(4, 3), (2, 3), (3, 3)]]"
    visible = [
        "np.array([[3.0, 0.1], [0.2, -0.4]])",
        "np.array([[1.0, 2.0, 0.5], [2.0, 3.0, 1.0]])",
    ]
    return {
        "pull": pull,
        "rounds": rounds,
        "mu": mu,
        "size": size,
        "orthogonalise_answer": as_answer(helper),
        "orthogonalise_test": function_test(
            helper, "orthogonalise", visible, hidden, helper_mistakes
        ),
        "matrix_answer": as_answer(code),
        "matrix_test": rule_test(
            helper + code,
            "matrix_momentum",
            "init_matrix_states",
            {"lr": 0.1},
            [{"lr": 0.1}, {"lr": 0.03}],
            mistakes,
            [[(i * i + 3 * t) % 7 - 3 for i in range(25)] for t in range(3)],
            states=["v"],
            steps=12,
            shapes=[(4, 3), (3,), (2, 5)],
            slack=1e-3,
        ),
    }


def draw(rng: random.Random) -> dict[str, object]:
    return schedule(rng) | clipping(rng) | lion(rng) | factored(rng) | muon(rng)
