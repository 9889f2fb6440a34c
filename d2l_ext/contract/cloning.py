"""Copy a rule together with whatever it remembers: attributes, closures and global variables."""

import io
import pickle
import random
from abc import ABCMeta
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from d2l_ext import backends
from d2l_ext.contract.reading import home_of, is_installed, is_users, words
from d2l_ext.errors import UserError

_SEEDED_BY_THE_TRAINER = {id(np.random.mtrand._rand), id(random._inst)}  # type: ignore[attr-defined]


class Clone:
    """A copy of `things` that shares nothing of the reader's that could change.

    `substitute` may put something else in the place of each library object that they refer to.
    """

    def __init__(self, *things: Any, substitute: Callable[[Any], Any] = lambda x: x) -> None:
        def copied(is_shared: Callable[[Any], bool]) -> Any:
            pickler = _pickled(things, (), is_shared)
            unpickler = _Unpickler(io.BytesIO(pickler.file.getvalue()))
            unpickler.shared = list(map(substitute, pickler.shared))
            return unpickler.load()

        try:
            self.things, self._generators = copied(_is_shared)
        except Exception:  # an installed package that it calls need not be made for copying
            self.things, self._generators = copied(_is_shared_or_installed)
        self._noise = pickle.dumps(self._generators)

    @property
    def has_drawn_noise(self) -> bool:
        """From a random generator of its own."""
        return pickle.dumps(self._generators) != self._noise


def memory_of(*things: Any, ignoring: Iterable[Any] = ()) -> bytes:
    """All of the reader's that they reach, to tell whether any of it has changed."""
    return _pickled(things, ignoring, _is_shared, only_values=True).file.getvalue()


def _pickled(things: Any, sharing: Iterable[Any], *options: Any, **more: Any) -> "_Pickler":
    """Of a module, only what the copied code names is copied, and that may bring in more code."""
    named: set[str] = set()
    while True:
        pickler, known = _Pickler({*map(id, sharing)}, named, *options, **more), len(named)
        try:
            pickler.dump((things, pickler.generators))  # that list fills on the way
        except Exception as error:
            raise UserError(
                f"each run needs its own copy of what the rule remembers, but: {error}. Keep the "
                "rule's memory in states or hyperparams."
            ) from None
        if len(named) == known or not pickler.has_met_a_module:
            return pickler


class _Unpickler(pickle.Unpickler):
    shared: list[Any]

    def persistent_load(self, position: int) -> Any:
        return self.shared[position]


class _Pickler(cloudpickle.Pickler):
    """cloudpickle copies a notebook's code. This has it copy the rest of the reader's too."""

    def __init__(
        self, sharing: set[int], named: set[str], is_shared: Any, only_values: bool = False
    ) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self.shared, self.generators, self.has_met_a_module = list[Any](), list[Any](), False
        self._sharing, self._named = sharing | _SEEDED_BY_THE_TRAINER, named
        self._is_shared, self._only_values = is_shared, only_values
        self._blanks: dict[int, Any] = {}  # so that the copies share what the originals share

    def persistent_id(self, thing: Any) -> int | None:
        if id(thing) not in self._sharing and not self._is_shared(thing):
            return None
        self.shared.append(thing)
        return len(self.shared) - 1

    def _home(self, variables: dict[str, Any]) -> "_Home":
        self._sharing.add(id(variables))
        return self._blanks.setdefault(id(variables), _Home(variables))

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self.has_met_a_module = True
            used = {name: value for name, value in vars(thing).items() if name in self._named}
            return _itself, (self._home(vars(thing)),), used
        if isinstance(thing, FunctionType):
            self._named |= words(thing.__code__)
            cells = (self._blanks.setdefault(id(c), CellType()) for c in thing.__closure__ or ())
            parts = thing.__code__, self._home(thing.__globals__), tuple(cells)
            return _function, parts, *self._dynamic_function_reduce(thing)[2:]
        if isinstance(thing, type):
            make, parts, *rest = cloudpickle.cloudpickle._dynamic_class_reduce(thing)
            return make, (*parts[:4], None, None), *rest  # with its id, it would be no copy
        if self._only_values and backends.of(thing):  # a tensor's own pickle holds its address
            return bytes, (backends.to_numpy(thing).tobytes(),)
        if self._only_values and backends.owner(thing) and hasattr(thing, "__dict__"):
            # Some layers refuse to be pickled, and each numbers its hooks differently.
            held = {name: x for name, x in vars(thing).items() if "_hooks" not in name}
            return SimpleNamespace, (), held | {"class": type(thing)}
        if type(thing).__name__ in ("Generator", "RandomState", "Random"):
            self.generators.append(thing)
        return NotImplemented


@dataclass
class _Home:
    """Stands for a module. Its copy begins with the same variables, for code that looks one up by
    a computed name, and then gets its own copies of those that are named outright."""

    variables: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return ModuleType, ("",), self.variables


def _is_shared_or_installed(thing: Any) -> bool:
    package = home_of(thing).partition(".")[0] if is_users(thing) else ""
    return _is_shared(thing) or (package != "d2l_ext" and is_installed(package))


def _is_shared(thing: Any) -> bool:
    if isinstance(thing, type):  # an enum or a named tuple has no memory, and is made specially
        is_ordinary = type(thing) in (type, ABCMeta) and "__slots__" not in vars(thing)
        return not (is_ordinary and is_users(thing))
    if isinstance(thing, FunctionType | ModuleType):
        return not (is_users(thing) or is_users(vars(thing).get("__wrapped__")))
    return isinstance(thing, CodeType | io.IOBase) or type(thing).__module__ in _HOLD_NO_RUN


# Locks and loggers, which a library that the rule calls may hold, and our data.
_HOLD_NO_RUN = ("_thread", "threading", "logging", "d2l_ext.data.batches")


def _itself(thing: Any) -> Any:
    return thing


def _function(code: CodeType, home: ModuleType, closure: Any) -> FunctionType:
    return FunctionType(code, vars(home), closure=closure)
