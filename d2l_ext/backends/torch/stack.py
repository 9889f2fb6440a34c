"""Many runs of one PyTorch network at once, under `torch.func.vmap`, on any device."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.func import functional_call, vmap

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def has_hooks(module: Any, backward: Callable[[], None]) -> bool:
    """On a layer, a parameter or all modules, or on an activation while `backward` runs."""
    called = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
            called.append(function)
            return function(*args, **kwargs or {})

    with Watching():
        backward()
    holders = *module.modules(), *module.parameters()
    hooks = [getattr(holder, name, None) for holder in holders for name in _HOOKS]
    hooks += [getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS]
    return any(hooks) or torch.Tensor.register_hook in called


class Runs:
    """Parameters come from NumPy, with a first axis for the run. `network` lends its code."""

    def __init__(self, network: Any, loss: Any, modules: list, module_of_run: np.ndarray) -> None:
        self._network, self._loss = network, loss
        self.has_rebound = False  # whether the network has replaced a tensor, which is then lost
        with_ties = dict(network.module.named_parameters(remove_duplicate=False))
        if len(with_ties) > len([*network.module.parameters()]):
            raise NotImplementedError("PyTorch cannot swap a tied parameter in and out again")
        self._names = [k for k, p in network.module.named_parameters() if p.requires_grad]
        held = list(map(_tensors, modules))
        self._others = {  # buffers and frozen parameters
            k: torch.stack([each[k].detach() for each in held])[module_of_run.tolist()]
            for k in held[0]
            if k not in self._names
        }

    def _forward(self, params: Any, others: Any, inputs: Any, targets: Any) -> tuple[Any, Any]:
        tensors = dict(zip(self._names, params, strict=True)) | others
        outputs = functional_call(self._network.module, used := dict(tensors), (inputs,))
        self.has_rebound |= any(used[name] is not tensor for name, tensor in tensors.items())
        return self._loss(outputs, targets).mean(), outputs

    @contextmanager
    def _lent(self, params: Sequence[np.ndarray]) -> Iterator[list[torch.Tensor]]:
        """A network may write to its weights. On the CPU these share their memory."""
        tensors = [torch.as_tensor(p, device=self._network.params[0].device) for p in params]
        yield tensors
        for p, tensor in zip(params, tensors, strict=True):
            if not tensor.is_cpu:
                p[...] = tensor.detach().cpu().numpy()

    def gradients(self, params: Sequence[np.ndarray], *batches: np.ndarray) -> Any:
        """Each run has its own inputs and targets."""
        self._network.set_training(True)
        X, y = map(self._network.array, batches)
        with torch.enable_grad(), self._lent(params) as tensors:
            leaves = [p.requires_grad_() for p in tensors]
            losses, _ = vmap(self._forward)(leaves, self._others, X, y)
            return torch.autograd.grad(losses.sum(), leaves, materialize_grads=True)

    def judge(self, params: Sequence[np.ndarray], *batch: np.ndarray, aside: bool = False) -> Any:
        """Each run's mean loss and outputs on the same rows. Done `aside`, it leaves no trace."""
        self._network.set_training(False)
        X, y = map(self._network.array, batch)
        params, others = copy.deepcopy((params, self._others)) if aside else (params, self._others)
        with torch.no_grad(), self._lent(params) as tensors:
            return vmap(self._forward, (0, 0, None, None))(tensors, others, X, y)

    @torch.no_grad()
    def lend(self, run: int, params: Sequence[np.ndarray]) -> None:
        """Put one run's values in the network itself."""
        values = dict(zip(self._names, params, strict=True)) | self._others
        for name, tensor in _tensors(self._network.module).items():
            tensor.copy_(torch.as_tensor(values[name][run]))

    def buffers(self) -> tuple[list[Any], list[Any]]:
        """The network's own, and the stack's."""
        own = _tensors(self._network.module)
        return [own[name] for name in self._others], list(self._others.values())


def _tensors(module: Any) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())
