"""A rule as one of PyTorch's optimizers."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from d2l_ext import backends
from d2l_ext.backends import torch as backend
from d2l_ext.backends.nested import map_arrays
from d2l_ext.errors import UserError

# What PyTorch and its schedulers keep in a group, and what only chooses among its kernels.
_NOT_SETTINGS = {
    *("params", "param_names", "initial_lr", "max_lr", "min_lr", "swa_lr"),
    *("base_momentum", "max_momentum", "foreach", "fused"),
}
_HARMLESS_AT_ZERO = {"weight_decay", "maximize", "differentiable", "capturable"}


class RuleOptimizer(torch.optim.Optimizer):
    """Each parameter's states are in `state`, where they may be read, changed or deleted."""

    def __init__(self, params: Any, portable: Any) -> None:
        self._portable, self._looks, self._is_resuming = portable, list[Any](), False
        self._has_a_rate: list[bool] = []
        super().__init__(params, {"lr": 1.0} | portable.defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        for key, value in param_group.items():
            self._portable.contract.check(key, value)
        has_a_rate = "lr" in self._portable.defaults.keys() | param_group.keys() & self._portable.contract.named
        super().add_param_group(param_group)
        self._has_a_rate.append(has_a_rate)
        _refuse_shards(param_group["params"])

    def _members(self, at: int) -> list[tuple]:
        group = self.param_groups[at]
        names = group.get("param_names") or [None] * len(group["params"])
        pairs = zip(group["params"], names, strict=True)
        return [(p, p, name, at) for p, name in pairs if not torch.nn.parameter.is_lazy(p)]

    def _turns(self) -> list[dict[str, Any]]:
        """The groups' settings, once the rule has been told of any change to their parameters."""
        looks = [
            [(id(p), p.dtype, p.device, p.numel()) for p in g["params"]] for g in self.param_groups
        ]
        if looks != self._looks:
            _refuse_shards(p for group in self.param_groups for p in group["params"])
            self._portable.meet([x for at in range(len(looks)) for x in self._members(at)])
            self._looks = looks
        return list(map(self._turn, self.param_groups, self._has_a_rate))

    def _turn(self, group: dict[str, Any], has_a_rate: bool) -> dict[str, Any]:
        named, defaults = self._portable.contract.named, self._portable.defaults
        settings = {
            key: value
            for key, value in group.items()
            if key in named
            or key in defaults
            or not (
                key in _NOT_SETTINGS
                or isinstance(value, str)
                or (key in _HARMLESS_AT_ZERO and not value)
            )
        }
        options = {"scale": -1} if "maximize" not in named and settings.pop("maximize", 0) else {}
        return self._portable.turn(settings, float(settings.pop("lr")), has_a_rate, **options)

    def step(self, closure: Any = None) -> Any:
        loss = None
        if closure:
            self._finish_resuming()
            with torch.enable_grad():
                loss = closure()
        (torch.compiler.disable(self._step) if torch.compiler.is_compiling() else self._step)()
        return loss

    def _step(self) -> None:
        self._portable.step(self._turns(), self.state)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._finish_resuming()
        super().zero_grad(set_to_none)

    def _finish_resuming(self) -> None:
        if self._is_resuming:
            self.train()

    def eval(self) -> None:
        """Put the rule's result in the network: for Schedule-Free, the average."""
        self._is_resuming = False
        self._portable.eval(self._turns(), self.state)

    def train(self) -> None:
        """Undo `eval`."""
        self._is_resuming = False
        self._turns()
        self._portable.train(self.state)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """`eval` for a while."""
        has_moved = self._portable.eval(self._turns(), self.state)
        try:
            yield
        finally:
            if has_moved:
                self.train()

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values only, which `torch.load` takes with its safe default."""
        if self._portable.remembers_elsewhere(self._turns(), self.state):
            raise UserError(
                "the rule keeps memory outside its states and hyperparams, and a state_dict "
                "cannot hold that: move it there, or save the whole optimizer with pickle"
            )
        saved = super().state_dict()
        saved["state"] = map_arrays(_as_tensor, {k: dict(x) for k, x in saved["state"].items()})
        for group in saved["param_groups"]:
            group["format"] = self._portable.FORMAT
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """PyTorch would round the states to their parameters' type, so it is shown none."""
        held: dict[str, Any] = {}

        def hold_back(_: Any, saved: dict[str, Any]) -> dict[str, Any]:
            held.update(saved)
            for group in saved["param_groups"]:
                self._portable.check_format(group.get("format", 1), saved["state"].values())
            groups = [{k: x for k, x in g.items() if k != "format"} for g in saved["param_groups"]]
            return {"state": {}, "param_groups": groups}

        def put_in(_: Any) -> None:
            for at, group in enumerate(held["param_groups"]):
                records = [copy.deepcopy(held["state"].get(key)) for key in group["params"]]
                if "format" in group:
                    pairs = zip(self.param_groups[at]["params"], records, strict=True)
                    self.state.update((p, record) for p, record in pairs if record)
                elif records:
                    self._migrate(at, records[0])
            self._is_resuming = self._portable.resume(self._turns(), self.state)

        with (
            self.register_load_state_dict_pre_hook(hold_back),
            self.register_load_state_dict_post_hook(put_in, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _migrate(self, at: int, older: Any) -> None:
        if older:
            members = self._members(at)
            self.state |= self._portable.migrated(older, [members[k] for k in older["members"]])
            for key in older["hyperparams"].keys() - self._portable.defaults.keys():
                self.param_groups[at].pop(key, None)  # format 1 kept the rule's counters there too

    def __getstate__(self) -> dict[str, Any]:
        own = "_portable", "_has_a_rate", "_is_resuming"
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        older = state.pop("_portables", ())
        if older:
            state |= {"_portable": older[0], "_is_resuming": False}
            state["_has_a_rate"] = ["lr" in portable.defaults for portable in older]
            del state["_unused"]
        super().__setstate__(state | {"_looks": []})
        for at, portable in enumerate(older):
            self._migrate(at, portable.older)


def _as_tensor(x: Any) -> torch.Tensor:
    if backends.of(x) is not backend:
        return backends.convert(x, backend)
    return x if type(x) is torch.Tensor else x.detach()


def _refuse_shards(params: Any) -> None:
    for p in params:
        is_sharded = hasattr(p, "placements") or vars(p).keys() & {
            "_fsdp_flattened",
            "_is_flat_param",
            "ds_id",
        }
        if is_sharded:
            raise UserError(
                "a rule needs each parameter whole, and these are sharded (a DTensor, FSDP or "
                "ZeRO-3). DistributedDataParallel works."
            )
