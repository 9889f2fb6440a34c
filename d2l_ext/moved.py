"""Gluon's checkpoints are pickles, which name our modules. Those that have moved still answer."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# For each module of release 0.2.0: the name that a pickle may ask of it, and where that is now.
_MOVED = {
    "backends.gluon_optimizers": ("RuleOptimizer", "backends.mxnet.exported"),
    "backends.torch_optimizers": ("RuleOptimizer", "backends.torch.exported"),
    "backends.gluon_fused": ("FusedAdaDelta", "fused.gluon"),
    "training.export": ("_unpickled", "export.portable"),
}


class _Forwarding(ModuleType):
    def __getattr__(self, name: str) -> Any:
        known, home = _MOVED[self.__name__.removeprefix("d2l_ext.")]
        if name != known:
            raise AttributeError(name)
        return getattr(import_module(f"d2l_ext.{home}"), name)


def forward() -> None:
    sys.modules.update({f"d2l_ext.{old}": _Forwarding(f"d2l_ext.{old}") for old in _MOVED})
