"""Answers to hw4. The right ones are written from the handout's text and numbers alone."""

from types import SimpleNamespace


def constants(work):
    def fractions(cell):
        return [x for x in work.numbers(cell) if 0 < x < 1]

    text = "\n".join(cell.source for cell in work.source.cells if cell.cell_type == "markdown")
    k = SimpleNamespace()
    (k.warm,), (k.fall, k.floor, _) = fractions("warm_up"), fractions("schedule")
    (k.ratio, k.least), (k.soft,) = fractions("clip"), fractions("soft_sign")
    (k.beta1, _, k.beta2, *_), (k.tiny,) = fractions("lion"), fractions("rebuilt")
    (k.most, _), (k.size, _), (k.mu,) = map(fractions, ("factored", "direction", "matrix"))
    *_, k.rounds, k.pull = work.numbers("orthogonalise")
    falls = {r"\sqrt{\ell}": "np.sqrt(x)", r"\ell^2": "x * x", r"\cos": "np.sin(np.pi * x / 2)**2"}
    signs = {
        "{|b|": f"np.sign(b) * (1 - {k.soft} / (abs(b) + {k.soft}))",
        "{b^2": f"b / np.hypot(b, {k.soft})",
        r"\tanh": f"2 / (1 + np.exp(np.minimum(-2 * b / {k.soft}, 50))) - 1",
    }
    k.shape, k.sign = (next(t[key] for key in t if key in text) for t in (falls, signs))
    return k


def right(work):
    k = constants(work)
    algebra = {
        "warm_up": f"""
def warm_up(t, total):
    return np.clip(t / total / {k.warm}, 0, 1)
""",
        "schedule": f"""
def share_of_rate(t, total):
    if t < {k.warm} * total:
        return t / total / {k.warm}
    if t <= (1 - {k.fall}) * total:
        return 1
    x = (1 - t / total) / {k.fall}
    return 1 - (1 - {k.floor}) * (1 - {k.shape})
""",
        "clip": f"""
def clipped(g, p):
    limit = {k.ratio} * max(np.linalg.norm(p), {k.least})
    return g if np.linalg.norm(g) <= limit else g / np.linalg.norm(g) * limit
""",
        "soft_sign": f"def soft_sign(b):\n    return {k.sign}",
        "lion": f"""
def init_soft_lion_states(feature_dim):
    return {{"m": [0, 0]}}

def soft_lion(params, states, hyperparams):
    for i, p in enumerate(params):
        p *= 1 - hyperparams["lr"] * hyperparams["weight_decay"]
        p -= hyperparams["lr"] * soft_sign(p.grad + {k.beta1} * (states["m"][i] - p.grad))
        states["m"][i] = p.grad + {k.beta2} * (states["m"][i] - p.grad)
        p.grad[:] = 0
""",
        "rebuilt": f"""
def rebuilt_squares(g):
    squares = g**2 + {k.tiny}
    return np.outer(squares.sum(1), squares.sum(0)) / squares.sum()
""",
        "factored": f"""
def factored_step(g):
    d = g * rebuilt_squares(g) ** -0.5
    if (rms := np.linalg.norm(d) / d.size**0.5) > {k.most}:
        d *= {k.most} / rms
    return d
""",
        "orthogonalise": f"""
def orthogonalise(x):
    left, values, right = np.linalg.svd(x, full_matrices=False)
    values /= np.linalg.norm(values) + 1e-7
    for _ in range({k.rounds:.0f}):
        values = (1 + {k.pull}) * values - {k.pull} * values**3
    return left * values @ right
""",
        "direction": f"""
def sized_step(v):
    if len(v.shape) == 1:
        return v * {k.size} / (np.linalg.norm(v) / len(v) ** 0.5 + 1e-7)
    return orthogonalise(v.T).T * np.sqrt(np.max(v.shape)) * {k.size}
""",
        "matrix": f"""
def init_matrix_states(params):
    return {{id(p): np.zeros_like(p) for p in params}}

def matrix_momentum(params, states, hyperparams):
    for p in params:
        states[id(p)] = {k.mu} * states[id(p)] + p.grad
        p[...] = p - hyperparams["lr"] * sized_step(states[id(p)])
""",
    }
    lists = {
        "clip": f"""
def clipped(g, p):
    length, limit = math.hypot(*g.flat), {k.ratio} * max(math.hypot(*p.flat), {k.least})
    return (g * (min(1, limit / length) if length else 1)).tolist()
""",
        "rebuilt": f"""
from statistics import fmean

def rebuilt_squares(g):
    r, c = ([fmean(x * x + {k.tiny} for x in line) for line in lines] for lines in (g, g.T))
    return [[a * b / fmean(r) for b in c] for a in r]
""",
        "orthogonalise": f"""
def orthogonalise(x):
    x = x.copy()
    x /= np.linalg.norm(x) + 1e-7
    for _ in range({k.rounds:.0f}):
        x += {k.pull} * x.dot(np.eye(x.shape[1]) - x.T.dot(x))
    return x
""",
        "matrix": f"""
def init_matrix_states(params):
    return {{}}

def matrix_momentum(params, states, hyperparams):
    for i, p in enumerate(params):
        states[i] = {k.mu} * states.get(i, 0) + p.grad
        p -= hyperparams["lr"] * sized_step(states[i])
""",
    }
    narrow = {
        **work.edited("warm_up", ("return ", "return np.float32(1) * ")),
        **work.edited("clip", ("return g", "return g.astype('float32')")),
        **work.edited("soft_sign", ("return ", "b = b.astype('float32'); return ")),
        **work.edited("lion", ("(shape)", "(shape, 'float32')")),
        **work.edited("rebuilt", ("= g * g", "= np.square(g, dtype='float32')")),
        **work.edited("orthogonalise", ("x = x /", "x = x.astype('float32') /")),
        "matrix": algebra["matrix"].replace("zeros_like(p)", "zeros(p.shape, 'float32')"),
    }
    return {
        "other algebra": algebra,
        "lists and loops": lists,
        "float32": narrow,
        "the lessons' np": work.edited("warm_up", ("def ", "from d2l_ext import np\ndef ")),
    }


def slips(k):
    """cell: {requirement broken: edits to the model's answer}"""
    climbing, falling = f"({k.warm} * total)", f"({k.fall} * total)"
    climb, shortened = f"min(1, t / {climbing})", "g * (limit / max(length, limit))"
    length, size = (f"np.sqrt(({x} * {x}).sum())" for x in "gp")
    norm, limited = "(np.sqrt((x * x).sum()) + 1e-7)", "max(1, float(np.sqrt((d * d).mean()))"
    muon = "from d2l_ext.rules.muon import orthogonalise as theirs\n"
    return {
        "warm_up": {
            "stays at 1": [("min(1, t", "(t")],
            "counts from 1": [("1, t /", "1, (t + 1) /")],
            **{f"no {f}": [(climbing, f + climbing)] for f in ("round", "int", "math.ceil")},
            "no rounded end": [(climb, f"t / {climbing} if t <= round{climbing} else 1")],
            "no truncated end": [(climb, f"t / {climbing} if t < int{climbing} else 1")],
        },
        "schedule": {
            **{f"no {f}": [(falling, f + falling)] for f in ("round", "int", "math.ceil")},
            "warm-up not rounded": [("warm_up(t, total)", f"min(1, t / round{climbing})")],
            "both factors": [("warm_up(t, total) *", "")],
            "level before the fall": [("min(1, (total", "((total")],
            "floor at the last step": [("total - t", "total - t + 1")],
            "no floor in the warm-up": [
                ("warm_up(t, total) * (", "("),
                (f"{k.floor}) *", f"{k.floor}) * warm_up(t, total) *"),
            ],
            "shape of the fall": [
                ("return ", f"return warm_up(t, total) * ({k.floor} + (1 - {k.floor}) * left) #")
            ],
        },
        "clip": {
            "g kept": [(f"return {shortened}", "g *= limit / max(length, limit); return g")],
            "p kept": [(size, "np.sqrt(np.square(p, out=p).sum())")],
            "zero gradient": [(shortened, "g * min(1, limit / length)")],
            "zero parameter": [(f"max(size, {k.least})", f"size * max(1, {k.least} / size)")],
            "short ones unchanged": [("max(length, limit)", "(length + 1e-12)")],
            "same direction": [(shortened, "np.clip(g, -limit, limit)")],
            "length of g": [(length, "np.linalg.norm(g, 2)")],
            "length of p": [(size, "np.linalg.norm(p, 2)")],
            "least size": [(f"max(size, {k.least})", f"(size or {k.least})")],
            "length against the limit": [
                (shortened, "g * limit / length if length**2 > limit else g")
            ],
            "limit, not size": [
                (shortened, "g * limit / length if length > max(size, limit) else g")
            ],
        },
        "soft_sign": {
            "negative b": [("return ", "b = abs(b); return ")],
            "soft": [("return ", "return np.sign(b) #")],
            "any shape": [("return ", "b = b.ravel(); return ")],
            "b kept": [("return ", f"b[:] = {k.sign}; return b #")],
        },
        "lion": {
            "lr read": [('hyperparams["lr"]', "0.01")],
            "decay read": [('hyperparams["weight_decay"]', "0")],
            "bias decayed": [("decay * p", "decay * p * (p.ndim > 1)")],
            "bias moved": [("zip(params,", "zip(params[:1],")],
            "old x decayed": [(" + decay * p)", "); p *= 1 - lr * decay")],
            "m last": [
                ("b = ", f"m[:] = {k.beta2} * m + (1 - {k.beta2}) * g; b = "),
                ("p)\n        m[:]", "p)\n        _"),
            ],
            "two betas": [(f"{k.beta2}", f"{k.beta1}")],
            "m stored": [("m[:] =", "m =")],
            "start at zero": [("np.zeros", "np.ones")],
            "any size": [("(feature_dim, 1)", "(4, 1)")],
        },
        "rebuilt": {
            "g kept": [("squares = g * g", "g *= g; squares = g")],
            "rows and columns": [("r * c", "(r * c).T")],
            "a single column": [("squares = g * g", "g = g.squeeze(); squares = g * g")],
            "means": [("es.mean", "es.sum")],
            "constant before the means": [
                (f" + {k.tiny}", ""),
                ("r.mean()", f"r.mean() + {k.tiny}"),
            ],
            "squares": [("return r * c / r.mean()", "return np.sqrt(r * c / r.mean())")],
        },
        "factored": {
            "g kept": [("d = g /", "d = g; d /=")],
            "small ones unchanged": [("max(1, ", "max(1e-9, ")],
            "all zeros": [
                ("return ", f"r = np.sqrt((d * d).mean()); return d / r * min(r, {k.most}) #")
            ],
            "standard deviation is no RMS": [("(d * d).mean()", "d.var()")],
            "limit is not 1": [(f"/ {k.most})", f"/ {k.most} * ((d * d).mean() > 1))")],
            "root of the mean": [(limited, "max(1, (d * d).mean()")],
            "one RMS": [(limited, "np.maximum(1, np.sqrt((d * d).mean(axis=1, keepdims=True))")],
        },
        "orthogonalise": {
            "x kept": [("x = x /", "x /=")],
            "length of question 2": [(norm, "(np.linalg.norm(x, 2) + 1e-7)")],
            "divided once": [("x = x + ", f"x = x / {norm}; x = x + ")],
            "eps": [(" + 1e-7", "")],
            "that eps": [("1e-7", "1e-8")],
            "no round more": [("range(", "range(1 + ")],
            "no round less": [("range(", "range(1, ")],
            "any shape": [("x @ x.T @ x", "x @ x @ x.T")],
            "tall too": [("x - x @ x.T @ x", "(np.eye(min(x.shape)) - x @ x.T) @ x")],
            "own work": [("def ", f"{muon}def "), ("return x", "theirs(x); return x")],
        },
        "direction": {
            "v kept": [
                (f"return {k.size} * v /", "v /="),
                ("1e-7)", f"1e-7); return {k.size} * v"),
            ],
            "longer side of a wide one": [("max(v.shape)", "len(v)")],
            "longer side of a tall one": [("max(v.shape)", "v.shape[1]")],
            "root of the side": [(" ** 0.5", "")],
            "RMS of a bias": [(".mean()", ".sum()")],
            "standard deviation is no RMS": [("np.sqrt((v * v).mean())", "v.std()")],
            "eps outside the root": [(")) + 1e-7)", ") + 1e-7))")],
        },
        "matrix": {
            "lr read": [('hyperparams["lr"]', "0.02")],
            "any number": [("zip(params,", "zip(params[:2],")],
            "a sum for each": [
                ("[np.zeros(p.shape) for p in params]", "{p.shape: 0 * p for p in params}"),
                ("p, v in zip(params, states):", "p in params:\n        v = states[p.shape]"),
            ],
            "a sum for each bias": [
                (
                    "np.zeros(p.shape) for",
                    "z.setdefault(p.shape * (p.ndim < 2) or id(p), 0 * p) for",
                ),
                ("return [", "z = {}; return ["),
            ],
            "biases too": [("sized_step(v)", "(sized_step(v) if p.ndim == 2 else v)")],
            "a sum": [("+ p.grad", f"+ (1 - {k.mu}) * p.grad")],
            "v stored": [("v[:] =", "v =")],
            "step of v": [("sized_step(v)", f"sized_step(p.grad + {k.mu} * v)")],
            "start at zero": [("np.zeros(p.shape)", "p.copy()")],
        },
    }


def wrong(work):
    return {
        f"{cell}: {broken}": (work.edited(cell, *edits), [f"test_{cell}"])
        for cell, table in slips(constants(work)).items()
        for broken, edits in table.items()
    }
