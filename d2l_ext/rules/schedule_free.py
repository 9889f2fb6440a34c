"""Schedule-Free AdamW (Defazio and others, 2024, arXiv:2405.15682)."""

from d2l_ext import np


def init_schedule_free_states(feature_dim):
    """A triple (z, x, s) of zeros for the weights, and another for the bias."""
    return tuple(tuple(np.zeros(shape) for _ in range(3)) for shape in [(feature_dim, 1), (1,)])


def schedule_free(params, states, hyperparams):
    """z steps at the full rate, x is the average of all z so far, and p lies between them."""
    lr, eps = hyperparams["lr"], hyperparams.get("eps", 1e-8)
    beta1, beta2 = hyperparams.get("beta1", 0.9), hyperparams.get("beta2", 0.999)
    t, decay = hyperparams.get("t", 1), hyperparams.get("weight_decay", 0)
    peak = max(lr, hyperparams.get("lr_peak", 0))  # the highest rate so far
    total = hyperparams.get("lr_squares", 0) + peak**2
    c = peak**2 / (total + 1e-30)  # 1 / t at a constant rate; steps of a warm-up count for less
    for p, (z, x, s) in zip(params, states):
        if t == 1:
            z[:], x[:] = p, p
        g = p.grad
        s[:] = beta2 * s + (1 - beta2) * g * g
        z -= lr * (g / (np.sqrt(s / (1 - beta2**t)) + eps) + decay * p)  # (1) step
        x += c * (z - x)  # (2) average
        p[:] = beta1 * x + (1 - beta1) * z  # (3) where the next gradient is taken
    hyperparams["t"], hyperparams["lr_peak"], hyperparams["lr_squares"] = t + 1, peak, total


def averaged_point(params, states, hyperparams):
    """The result of training is x, not p. Before the first step they are the same."""
    return [x for _, x, _ in states] if hyperparams.get("t", 1) > 1 else params


schedule_free.evaluated_at = averaged_point
