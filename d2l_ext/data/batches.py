"""Standardised rows, held-out splits, and minibatches whose order follows from a seed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from d2l_ext import backends
from d2l_ext.arguments import whole_number
from d2l_ext.errors import UserError


@dataclass(frozen=True, eq=False)
class Rows:
    """Examples in float32, one a row, with the target in the last column."""

    values: np.ndarray

    @property
    def features(self) -> np.ndarray:
        return self.values[:, :-1]

    @property
    def target(self) -> np.ndarray:
        return self.values[:, -1]

    def __len__(self) -> int:
        return len(self.values)

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        """The rows in float64, `size` at a time."""
        for start in range(0, len(self), size):
            yield self.values[start : start + size].astype(np.float64)

    @cached_property
    def moments(self) -> np.ndarray:
        """Mean of z z' for z = (features, 1, target): all that a linear model's loss needs."""
        blocks = (np.insert(block, -1, 1.0, axis=1) for block in self.blocks(8192))
        return np.asarray(sum(z.T @ z for z in blocks)) / len(self)


def standardise(values: np.ndarray, fitted_on: np.ndarray, has_labels: bool = False) -> Rows:
    """Shift and scale each column by its mean and standard deviation in `fitted_on`."""
    mean, spread = fitted_on.mean(axis=0, dtype=np.float64), fitted_on.std(axis=0, dtype=np.float64)
    spread[np.ptp(fitted_on, axis=0) == 0] = 1  # a split can leave a column constant
    if has_labels:
        mean[-1], spread[-1] = 0, 1
    centred = values - mean
    centred /= spread
    return Rows(centred.astype(np.float32, order="C"))


@dataclass(eq=False, repr=False)
class Minibatches:
    """The `data_iter` of the book: iterating gives one epoch of (X, y) as `d2l_ext.np` arrays."""

    rows: Rows
    batch_size: int
    shuffle: bool = True
    drop_last: bool = False
    held_out: dict[str, Rows] = field(default_factory=dict)
    classes: int | None = None  # if given, the target is a label below this number
    image_shape: tuple[int, ...] | None = None  # pixels reach a network so, never standardised

    def __post_init__(self) -> None:
        self.batch_size = whole_number("batch_size", self.batch_size, 1)
        self._order = np.random.default_rng(0)

    @property
    def feature_dim(self) -> int:
        return self.rows.features.shape[1]

    @property
    def epoch_size(self) -> int:
        """Examples in one epoch."""
        return len(self.rows) - self.drop_last * (len(self.rows) % self.batch_size)

    def __len__(self) -> int:
        return -(-self.epoch_size // self.batch_size)

    def steps(self, examples: int) -> int:
        """In the whole epochs that hold so many examples."""
        return len(self) * (examples // (self.epoch_size or 1))

    def __repr__(self) -> str:
        return f"Minibatches({len(self.rows)} rows, batch_size={self.batch_size})"

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        order, array = self.order(self._order), backends.default().array
        for start in range(0, self.epoch_size, self.batch_size):
            X, y = self.examples(self.rows.values[order[start : start + self.batch_size]])
            yield array(X), array(y, np.int64 if self.classes else np.float32)

    def order(self, rng: np.random.Generator) -> np.ndarray:
        """The rows' positions for one epoch."""
        return rng.permutation(len(self.rows)) if self.shuffle else np.arange(len(self.rows))

    def examples(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows as a network's inputs and targets."""
        return values[:, :-1].reshape(len(values), *self.image_shape or [-1]), values[:, -1]


def as_minibatches(data_iter: Iterable[Any], feature_dim: int | None = None) -> Minibatches:
    """Accept our iterator or d2l's, and check it against the `feature_dim` a caller passed."""
    data = data_iter if isinstance(data_iter, Minibatches) else _from_loader(data_iter)
    if feature_dim is not None and feature_dim != data.feature_dim:
        raise UserError(f"feature_dim is {feature_dim!r}, but the data has {data.feature_dim}")
    return data


def _from_loader(loader: Any) -> Minibatches:
    """Take the rows out of a DataLoader, whose own shuffle cannot be given a seed."""
    framework = backends.owner(loader)
    found = None
    if framework and framework.NAME != "numpy":
        found = backends.adapter(framework, "loader").contents(loader)
    if not found:
        raise UserError(
            "data_iter must come from get_data_ch11 or d2l.load_array, or be a DataLoader of Gluon "
            f"or PyTorch without a custom sampler; got {type(loader).__name__}"
        )
    columns, batch_size, shuffle, drop_last = found
    features, target = map(backends.to_numpy, columns) if len(columns) == 2 else np.empty((2, 0))
    if features.ndim < 2 or target.size != len(features):
        raise UserError("data_iter must hold an array of features and one target for each row")
    values = np.column_stack([features.reshape(len(features), -1), target.ravel()])
    if not np.isfinite(values).all():
        raise UserError("data_iter holds NaN or infinite values")
    labels = np.unique(target)
    has_labels = target.dtype.kind in "iu" and np.array_equal(labels, range(max(2, len(labels))))
    return Minibatches(
        Rows(values.astype(np.float32)),
        batch_size,
        shuffle,
        drop_last,
        classes=len(labels) if has_labels else None,
        image_shape=features.shape[1:] if features.ndim > 2 else None,
    )


def hold_out(
    data_iter: Iterable[Any], validation: float = 0.2, test: float = 0.2, *, seed: int = 0
) -> Minibatches:
    """Set random shares of the rows aside, and standardise a table by the training rows alone.

    The trainers and `sweep` then report `validation_loss` and `test_loss` beside `loss`.
    """
    data = as_minibatches(data_iter)
    if data.held_out and not data.image_shape:
        raise UserError("data_iter already has rows held out")
    order = np.random.default_rng(whole_number("seed", seed, 0)).permutation(len(data.rows))
    rest, aside = data.rows.values[order], {}
    for name, share in {"validation": validation, "test": test}.items():
        if share == 0:
            continue
        if name in data.held_out:
            raise UserError(f"data_iter already has {name} rows held out: pass {name}=0")
        count = round(share * len(order)) if 0 < share < 1 else 0
        if not 0 < count < len(rest):
            raise UserError(f"{name}={share} must be a share that leaves rows on both sides")
        aside[name], rest = rest[:count], rest[count:]

    # Tables arrive standardised, so whole numbers are labels, perhaps for a loss of the user's.
    has_labels = bool(data.classes or np.all(data.rows.target % 1 == 0))

    def scaled(values: np.ndarray) -> Rows:
        return Rows(values) if data.image_shape else standardise(values, rest, has_labels)

    held_out = {name: scaled(values) for name, values in aside.items()} | data.held_out
    return replace(data, rows=scaled(rest), held_out=held_out)
