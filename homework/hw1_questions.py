"""Three variants of Adadelta: one with a third state, one that pools, one that counts steps."""

import random
import textwrap
from typing import NamedTuple

from d2l_ext.checks import Mistake

from drawing import as_answer, between, first_moves, rule_test

EARLIER_ANSWERS = """
def average_square(average, value, rho):
    average[:] = rho * average + (1 - rho) * value * value

def adadelta_step(g, s, u, eps):
    return np.sqrt(u + eps) / np.sqrt(s + eps) * g
"""


class Variant(NamedTuple):
    title: str
    text: str
    step: str  # the body of the loop, indented as it is here
    mistakes: list[Mistake]


def fading_peak(rng: random.Random) -> Variant:
    fade, share = between(rng, 0.75, 0.98), between(rng, 0.3, 0.9)
    return Variant(
        "Remember a large gradient",
        f"""After a quiet spell $s$ has shrunk, and the next large gradient meets a small \
denominator. So keep a third state $m$, a peak of $s$ that fades slowly. Between lines (1) and (2),

$$m \\leftarrow \\max({fade}\\, m,\\; s).$$

Line (2) uses ${share}\\, m + {1 - share:.2f}\\, s$ in place of $s$.""",
        f"""
        average_square(s, g, rho)
        m[:] = np.maximum({fade} * m, s)
        d = adadelta_step(g, {share} * m + {1 - share:.2f} * s, u, eps)
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake("peak never fades", "An old peak should sink.", {f"{fade} * m,": "m,"}),
            Mistake(
                "new value fades too",
                "Only the old peak fades.",
                {f"np.maximum({fade} * m, s)": f"{fade} * np.maximum(m, s)"},
            ),
            Mistake("peak of the wrong quantity", "It is the average's.", {"m, s)": "m, g * g)"}),
        ],
    )


def second_average(rng: random.Random) -> Variant:
    fade, share = between(rng, 0.75, 0.98), between(rng, 0.3, 0.9)
    return Variant(
        "Two memories",
        f"""One $\\rho$ must serve both for reacting quickly and for measuring well. So keep a \
third state $m$, an average of squared gradients with a memory of its own. \
Between lines (1) and (2),

$$m \\leftarrow {fade}\\, m + {1 - fade:.2f}\\, g^2.$$

Line (2) uses the larger of ${share}\\, m$ and $s$, for each coordinate, in place of $s$.""",
        f"""
        average_square(s, g, rho)
        average_square(m, g, {fade})
        d = adadelta_step(g, np.maximum({share} * m, s), u, eps)
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake("one memory for both", "m does not use rho.", {f"g, {fade})": "g, rho)"}),
            Mistake("share missing", "m counts for less than s.", {f"{share} * m,": "m,"}),
            Mistake("smaller one taken", "The cautious step is wanted.", {"maximum": "minimum"}),
        ],
    )


def centred(rng: random.Random) -> Variant:
    fade, share = between(rng, 0.6, 0.9), between(rng, 0.3, 0.9)
    return Variant(
        "Measure the surprise",
        f"""A gradient that is large but steady deserves a longer step than one that is large and \
erratic. So keep a third state $m$, an average of the gradients themselves. Before line (1),

$$m \\leftarrow {fade}\\, m + {1 - fade:.2f}\\, g.$$

Line (1) squares $g - {share}\\, m$ in place of $g$. Line (2) still ends in $g$.""",
        f"""
        m[:] = {fade} * m + {1 - fade:.2f} * g
        average_square(s, g - {share} * m, rho)
        d = adadelta_step(g, s, u, eps)
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake(
                "squares in m",
                "m keeps the gradient's sign.",
                {" * g\n        av": " * g * g\n        av"},
            ),
            Mistake("share missing", "Only a part of m is taken off.", {f"- {share} * m": "- m"}),
            Mistake(
                "surprise in the step",
                "Line (2) has not changed.",
                {"= adadelta_step(g,": f"= adadelta_step(g - {share} * m,"},
            ),
        ],
    )


def pooled(rng: random.Random) -> Variant:
    a, b = between(rng, 0.2, 0.8), between(rng, 0.2, 0.8)
    return Variant(
        "Let the coordinates share",
        f"""Each coordinate learns its scale from few numbers, so let it borrow from its \
neighbours. Line (2) uses

$$s + {a}\\, (\\mathrm{{mean}}(s) - s) \\qquad\\text{{and}}\\qquad \
u + {b}\\, (\\mathrm{{mean}}(u) - u)$$

in place of $s$ and $u$. The stored $s$ and $u$ are not pooled.""",
        f"""
        average_square(s, g, rho)
        pooled_s, pooled_u = s + {a} * (s.mean() - s), u + {b} * (u.mean() - u)
        d = adadelta_step(g, pooled_s, pooled_u, eps)
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake(
                "pooling stored in the states",
                "The pooled values are for this step only.",
                {"pooled_s, pooled_u =": "s[:], u[:] = pooled_s, pooled_u ="},
            ),
            Mistake("only s pooled", "Both averages borrow.", {"pooled_u, eps": "u, eps"}),
        ],
    )


def clipped(rng: random.Random) -> Variant:
    a, b = between(rng, 0.6, 1.4), between(rng, 0.05, 0.35)
    return Variant(
        "Cut off the outliers",
        f"""One wild coordinate spoils its $s$ for many steps. Before line (1), work out the limit

$$b = {a}\\, \\sqrt{{\\mathrm{{mean}}(g^2)}} + {b},$$

and replace each number in $g$ by the nearest one between $-b$ and $b$. Lines (1) and (2) both \
use this clipped gradient.""",
        f"""
        limit = {a} * np.sqrt((g * g).mean()) + {b}
        g = np.maximum(np.minimum(g, limit), -limit)
        average_square(s, g, rho)
        d = adadelta_step(g, s, u, eps)
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake("one side clipped", "Gradients can be negative.", {"-limit)": "-np.inf)"}),
            Mistake(
                "raw gradient in s", "Both lines use the clipped one.", {"(s, g,": "(s, p.grad,"}
            ),
        ],
    )


def braked(rng: random.Random) -> Variant:
    a, b = between(rng, 0.2, 0.9), between(rng, 1, 1.6)
    return Variant(
        "Brake the whole array",
        f"""When all the steps of an array grow together, slow them together. Between lines (2) \
and (3),

$$d \\leftarrow \\frac{{d}}{{{b} + {a}\\, \\sqrt{{\\mathrm{{mean}}(d^2) / \\epsilon}}}}.$$

Lines (3) and (4) both use this shorter step.""",
        f"""
        average_square(s, g, rho)
        full = adadelta_step(g, s, u, eps)
        d = full / ({b} + {a} * np.sqrt((full * full).mean() / eps))
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake(
                "full step in u", "u follows the steps that are taken.", {"(u, d,": "(u, full,"}
            ),
            Mistake("no mean", "One brake serves the array.", {"full).mean()": "full)"}),
        ],
    )


def corrected(rng: random.Random) -> Variant:
    a, b = between(rng, 0.5, 1), between(rng, 0.5, 1)
    return Variant(
        "Correct for the start at zero",
        f"""An average that starts at zero is too small at first: once it has taken in $k$ values, \
their weights add up to only $1 - \\rho^k$. Make up for a part of this. Line (2) uses

$$\\frac{{s}}{{(1 - \\rho^{{\\,k_s}})^{{{a}}}}} \\qquad\\text{{and}}\\qquad \
\\frac{{u}}{{(1 - \\rho^{{\\,k_u}})^{{{b}}}}}$$

in place of $s$ and $u$, where $k_s$ and $k_u$ count the values that each average has taken in \
**at that moment**. An average that has taken in nothing counts as 0. The stored $s$ and $u$ stay \
uncorrected.""",
        f"""
        average_square(s, g, rho)
        u_hat = u / (1 - rho ** max(t - 1, 1)) ** {b}
        d = adadelta_step(g, s / (1 - rho**t) ** {a}, u_hat, eps)
        p -= d
        average_square(u, d, rho)""",
        [
            Mistake(
                "u counted like s",
                "When line (2) runs, has line (4) run as often as line (1)?",
                {"max(t - 1, 1)": "t"},
            ),
            Mistake(
                "zero divided by zero",
                "What is the correction of an average that is still empty?",
                {"max(t - 1, 1)": "(t - 1)"},
            ),
        ],
    )


def head_start(rng: random.Random) -> Variant:
    boost, length = between(rng, 1.5, 3), rng.randint(3, 5)
    return Variant(
        "A head start",
        f"""Adadelta's first steps are timid, so stretch them. Line (3) moves by $c\\, d$. The \
factor $c$ is {boost} at step $t = 1$, falls along a straight line to 1 at step \
$t = {length + 1}$, and is 1 from then on. Line (4) still squares $d$ itself.""",
        f"""
        c = 1 + ({boost} - 1) * max(0, 1 - (t - 1) / {length})
        average_square(s, g, rho)
        d = adadelta_step(g, s, u, eps)
        p -= c * d
        average_square(u, d, rho)""",
        [
            Mistake("factor keeps falling", "It stops at 1.", {"max(0, ": "("}),
            Mistake("step count off by one", "What is c at the first step?", {"(t - 1)": "t"}),
            Mistake("stretched step in u", "Line (4) has not changed.", {"(u, d,": "(u, c * d,"}),
        ],
    )


def growing_memory(rng: random.Random) -> Variant:
    a, b = between(rng, 0.4, 0.9), between(rng, 0.5, 1)
    return Variant(
        "A memory that grows",
        f"""Early gradients go out of date soonest, so begin with a short memory. Let

$$\\rho_k = \\rho\\, \\Bigl(1 - \\frac{{{a}}}{{k^{{{b}}}}}\\Bigr).$$

At step $t$, line (1) uses $\\rho_t$ in place of $\\rho$. Line (4) prepares $u$ for the next step, \
and uses that step's value.""",
        f"""
        now, then = (rho * (1 - {a} / k**{b}) for k in (t, t + 1))
        average_square(s, g, now)
        d = adadelta_step(g, s, u, eps)
        p -= d
        average_square(u, d, then)""",
        [
            Mistake("u counted like s", "Line (4) looks one step ahead.", {"d, then)": "d, now)"}),
            Mistake("fixed rho in u", "Line (4) has changed too.", {"d, then)": "d, rho)"}),
        ],
    )


SUMMED = Mistake(
    "sum instead of mean", "The array's size should not matter.", {".mean()": ".sum()"}
)
STUCK = Mistake(
    "step count stuck", "Every step is taken as if it were the first.", {"= t + 1": "= t"}
)
PER_PARAMETER = Mistake(
    "step counted per parameter",
    "t should go up once for each call.",
    {"= t + 1": "= t", "        p -= ": "        t += 1\n        p -= "},
)
GRADIENTS_IN_U = Mistake(
    "squared gradients in u", "u still follows the steps.", {"(u, d,": "(u, g,"}
)
# The second weight has a quiet spell after a large gradient, where a long memory shows.
SHOWN = [
    [2, -40, 0.5, 0, 1],
    [1, 1, -1, 1, -3],
    [-3, 0, 2, -2, 2],
    [20, 0, -1, 0.5, 0],
    [1, 0, 0, 1, -1],
    [-1, 1, 3, -1, 4],
    [2, -1, 1, 2, 1],
]
# name: the variants to draw from, the states of each parameter, and mistakes open to all of them
QUESTIONS = {
    "mindful": ((fading_peak, second_average, centred), ["s", "u", "m"], []),
    "pooled": ((pooled, clipped, braked), ["s", "u"], [SUMMED]),
    "timed": ((corrected, head_start, growing_memory), ["s", "u"], [STUCK, PER_PARAMETER]),
}


def draw(rng: random.Random) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, (variants, states, mistakes) in QUESTIONS.items():
        variant = rng.choice(variants)(rng)
        rule, init, counts = f"{name}_adadelta", f"init_{name}_states", name == "timed"
        code = f"""
def {init}(feature_dim):
    return [[np.zeros(shape) for _ in range({len(states)})] for shape in [(feature_dim, 1), (1,)]]


def {rule}(params, states, hyperparams):
    rho, eps = hyperparams["rho"], hyperparams["eps"]
"""
        code += '    t = hyperparams.get("t", 1)\n' * counts
        code += f"    for p, ({', '.join(states)}) in zip(params, states):\n        g = p.grad"
        code += textwrap.indent(textwrap.dedent(variant.step), " " * 8) + "\n"
        code += '    hyperparams["t"] = t + 1\n' * counts
        whole = EARLIER_ANSWERS + code
        values[f"{name}_title"], values[f"{name}_text"] = variant.title, variant.text
        values[f"{name}_answer"] = as_answer(code)
        values[f"{name}_test"] = rule_test(
            whole,
            rule,
            init,
            {"rho": 0.25, "eps": 1},
            [{"rho": 0.9, "eps": 1e-5}, {"rho": 0.6, "eps": 1e-3}],
            [*variant.mistakes, *mistakes, GRADIENTS_IN_U],
            SHOWN,
            states=states,
            late_states=["u"],
        )
        first = first_moves(whole, rule, init, {"rho": 0.9, "eps": 1e-5})[0]
        values[f"{name}_first_step"] = f"{abs(first):.2g}"
    return values
