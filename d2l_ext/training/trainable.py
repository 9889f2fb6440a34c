"""A model with one run's parameters, as the loop sees it: rows in, gradients and scores out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from d2l_ext import backends
from d2l_ext.data.batches import Minibatches, Rows
from d2l_ext.errors import UserError
from d2l_ext.training.loop import MOST_POINTS
from d2l_ext.training.models import MLP, Layers, linear_loss

SCORED_ROWS = 500  # at a time


@dataclass(frozen=True)
class OwnModel:
    build: Callable[[], Any]  # returns a new Gluon Block or torch Module
    loss: Callable[[Any, Any], Any] | None
    device: str | None


Model: TypeAlias = Layers | OwnModel


def model_for(data: Minibatches, model: Any, loss: Any = None, device: str | None = None) -> Model:
    """From the trainers' arguments."""
    if model is None or isinstance(model, MLP):
        if loss is not None or device not in (None, "cpu"):
            raise UserError("loss and device go with a model of your own, not with a built-in one")
        return Layers((data.feature_dim, *(model.widths if model else ()), data.classes or 1))
    is_a_network = not isinstance(model, type) and backends.owner(model)
    if model is MLP or is_a_network or not callable(model):
        raise UserError(
            "model must be None, like MLP(16), or a function that returns a new Gluon Block or "
            f"torch Module each time; got a {type(model).__name__}"
        )
    if loss is not None and (isinstance(loss, type) or not callable(loss)):
        raise UserError(f"loss must be callable as loss(outputs, targets); got {loss!r}")
    return OwnModel(model, loss, device)


def default_points(model: Model, num_epochs: int) -> int:
    """Each point of a network's curve costs a pass over all the rows."""
    is_cheap = isinstance(model, Layers) and model.is_linear_regression
    return MOST_POINTS if is_cheap else min(MOST_POINTS, 4 * num_epochs or 1)


class BuiltInNetwork:
    backend = module = adapter = None  # it belongs to no framework

    def __init__(self, model: Layers, seed: int) -> None:
        self._model = model
        self.names = [f"{'Wb'[at % 2]}{at // 2 + 1}" for at in range(len(model.shapes))]
        params = map(backends.get("numpy").parameter, model.initial(seed))
        self.params = backends.named(params, self.names)
        self._values = list(map(np.asarray, self.params))
        self._gradients: Callable[..., list[np.ndarray]] = model.gradients
        # A browser has no compiler.
        self._is_compiled = not model.is_linear_regression and backends.installed("llvmlite")
        if self._is_compiled:
            from d2l_ext.training.compiled import Gradients

            self._gradients = Gradients(model)

    def backward(self, batch: np.ndarray) -> None:
        gradients = self._gradients(self._values, batch)
        for p, gradient in zip(self.params, gradients, strict=True):
            p.grad = gradient.copy().view(type(p))

    def scores(self, rows: Rows) -> dict[str, Any]:
        as_one_run = [values[None] for values in self._values]
        if self._model.is_linear_regression:
            return {"loss": linear_loss(as_one_run[0], as_one_run[1], rows)}
        if self._is_compiled:
            from d2l_ext.training.compiled import scores

            return scores(self._model, as_one_run, rows)
        return mean_scores(rows, lambda block: self._model.totals(self._values, block))


class OwnNetwork:
    """Make it while the noise is seeded: that fixes its starting weights."""

    def __init__(self, model: OwnModel, data: Minibatches) -> None:
        self.module, self._data = model.build(), data
        self.backend = framework_of(self.module)
        example = data.examples(data.rows.values[:2])[0]
        adapters = backends.adapter(self.backend, "network")
        self.adapter = adapters.Network(self.module, example, model.device)
        self.params, self.names = self.adapter.params, self.adapter.names
        if not self.params:
            raise UserError("the model has no parameters to train")
        self._output_shape = tuple(self.adapter.outputs(example).shape[1:])
        self._outputs = int(np.prod(self._output_shape))
        self._check_targets(model)
        self.loss = model.loss or self.adapter.default_loss(self._outputs > 1)
        self.classifies = self._outputs > 1 or data.classes == 2
        if model.loss:
            once, twice = (self._totals(data.rows.values[[0] * n])["loss"] / n for n in (2, 4))
            if once and np.isclose(twice, 2 * once):
                raise UserError("loss must give each example's loss or their mean, not their sum")

    def _check_targets(self, model: OwnModel) -> None:
        classes = self._data.classes
        target = np.concatenate(
            [r.target for r in (self._data.rows, *self._data.held_out.values())]
        )
        if self._outputs > 1 and not np.isin(target, range(self._outputs)).all():
            raise UserError(
                f"the model has {self._outputs} outputs, so the targets must be labels from 0 to "
                f"{self._outputs - 1}; they run from {target.min():.3g} to {target.max():.3g}"
            )
        if self._outputs == 1 and classes and model.loss is None:
            raise UserError(f"the data has {classes} classes: give the model an output for each")

    def examples(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Targets are labels, or shaped as the outputs so that nothing broadcasts."""
        inputs, targets = self._data.examples(batch)
        if self._outputs > 1:
            return inputs, targets.astype(np.int64)
        return inputs, targets.reshape(-1, *self._output_shape)

    def backward(self, batch: np.ndarray) -> None:
        self.adapter.backward(*self.examples(batch), self.loss)

    def scores(self, rows: Rows) -> dict[str, Any]:
        return mean_scores(rows, self._totals)

    def _totals(self, block: np.ndarray) -> dict[str, Any]:
        inputs, targets = self.examples(block)
        outputs = self.adapter.outputs(inputs)
        mean = backends.to_numpy(self.loss(outputs, self.adapter.array(targets))).mean(dtype=float)
        return self.totals(mean, backends.to_numpy(outputs)[None], block)

    def totals(self, mean_loss: Any, outputs: np.ndarray, block: np.ndarray) -> dict[str, Any]:
        """From outputs whose first axis is the run. One output is the log-odds of label 1."""
        totals = {"loss": mean_loss * len(block)}
        if self.classifies:
            outputs = outputs.reshape(len(outputs), len(block), -1)
            guesses = outputs.argmax(axis=2) if self._outputs > 1 else outputs[..., 0] > 0
            totals["accuracy"] = (guesses == block[:, -1]).sum(axis=1)
        return totals


Network: TypeAlias = BuiltInNetwork | OwnNetwork


def framework_of(module: Any) -> backends.Backend:
    backend = backends.owner(module)
    if (
        not backend
        or backend.NAME == "numpy"
        or not isinstance(module, backends.adapter(backend, "network").BASE)
    ):
        raise UserError(f"model must return a Gluon Block or a torch Module, got {module!r}")
    return backend


def mean_scores(rows: Rows, totals_of: Callable[[np.ndarray], dict[str, Any]]) -> dict[str, Any]:
    blocks = [totals_of(rows.values[i : i + SCORED_ROWS]) for i in range(0, len(rows), SCORED_ROWS)]
    return {name: np.ravel(sum(b[name] for b in blocks)) / len(rows) for name in blocks[0]}
