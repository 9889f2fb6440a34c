"""A user's Gluon Block, trained by MXNet's autograd."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
import numpy as np

from d2l_ext import backends
from d2l_ext.backends import mxnet as backend
from d2l_ext.errors import UserError

BASE = mx.gluon.Block


def identities(block: Any) -> list[Any]:
    """The objects that two networks would have in common if they shared a layer."""
    return list(block.collect_params().values())


def dense(weights: Sequence[np.ndarray], activation: str) -> Any:
    """Each matrix is (outputs, inputs). Biases start at zero, and the last layer is linear."""
    net = mx.gluon.nn.HybridSequential()
    for matrix in weights:
        outputs, inputs = matrix.shape
        is_last = matrix is weights[-1]
        layer = mx.gluon.nn.Dense(outputs, None if is_last else activation, in_units=inputs)
        layer.initialize(mx.init.Zero())
        backend.view(layer.weight.data())[...] = matrix
        net.add(layer)
    net.hybridize(static_alloc=True, static_shape=True)
    return net


class Network:
    """It works with or without `npx.set_np()`."""

    def __init__(self, block: Any, example: np.ndarray, device: str | None) -> None:
        if device not in (None, "cpu"):
            raise UserError(f"a Gluon Block trains on the CPU; device={device!r} needs PyTorch")
        self.module = block
        self._dtype = next((p.dtype for p in identities(block)), np.float32)
        for parameter in identities(block):
            if parameter._data is None and not parameter._deferred_init:
                parameter.initialize()
        self.outputs(example)  # Gluon makes the parameters once it knows the input's shape
        self.learned = [p for p in identities(block) if p.grad_req != "null"]
        if unused := [p.name for p in self.learned if p._data is None]:
            raise UserError(f"the network never uses {unused[0]}, so Gluon cannot tell its shape")
        self._adding = [p for p in self.learned if p.grad_req == "add"]
        self.params = [backend.as_parameter(p.data(), p.grad()) for p in self.learned]
        self.names = [p.name for p in self.learned]
        backends.named(self.params, self.names)
        self._gradients = [p.grad for p in self.params]
        block.apply((layers := list[Any]()).append)
        norms = (x for x in layers if isinstance(x, mx.gluon.nn.BatchNorm))
        self._norms = [x for x in norms if not x._kwargs["use_global_stats"]]
        self.statistics = [p.data() for x in self._norms for p in (x.running_mean, x.running_var)]

    def array(self, values: np.ndarray) -> Any:
        made = backend.array(values, self._dtype)  # Gluon's losses take labels as floats
        return made if mx.util.is_np_array() else made.as_nd_ndarray()

    def outputs(self, inputs: np.ndarray) -> Any:
        return self.module(self.array(inputs))

    def backward(self, inputs: np.ndarray, targets: np.ndarray, loss: Any) -> None:
        X, y = self.array(inputs), self.array(targets)
        for parameter in self._adding:
            parameter.zero_grad()
        with mx.autograd.record():
            mean = loss(self.module(X), y).mean()
        mean.backward()
        for learned, p, gradient in zip(self.learned, self.params, self._gradients, strict=True):
            data = learned.data()
            p.grad, data._fresh_grad = gradient if data._fresh_grad else None, False

    def batch_statistics(self, inputs: np.ndarray) -> None:
        """Put those of this batch alone in `statistics`."""
        for x in self.statistics:
            backend.view(x)[...] = 0
        with mx.autograd.record():  # Gluon keeps them only on the way back
            outputs = self.module(self.array(inputs))
        outputs.backward()
        for at, x in enumerate(self.statistics):
            backend.view(x)[...] /= 1 - self._norms[at // 2]._kwargs["momentum"]

    @staticmethod
    def default_loss(classifies: bool) -> Any:
        loss = mx.gluon.loss.SoftmaxCrossEntropyLoss() if classifies else mx.gluon.loss.L2Loss()
        loss.hybridize()
        return loss
