"""What a reader's function refers to, read from its code without running it."""

import dis
import functools
import inspect
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = {*sys.stdlib_module_names, "d2l_ext", "d2l", "numpy", "mxnet", "torch", "cloudpickle"}
_OUR_RULES = ("d2l_ext.rules", "d2l_ext.fused", "d2l_ext.closure")
_MOST_MODULES = 20  # in an installed package that is read and copied as the reader's own code
_with_a_rule: set[str] = set()  # packages, however large


def home_of(thing: Any) -> str:
    """The name of the module that a function or class was written in, or a module's own."""
    if isinstance(thing, FunctionType):
        return str(thing.__globals__.get("__name__"))
    return thing.__name__ if isinstance(thing, ModuleType) else str(thing.__module__)


def is_readers(home: Any) -> bool:
    """Whether a module's code is the reader's: in a cell, a file or an installed package alike.

    Our own rules count too. A library does not, nor a large package that the rule only calls.
    """
    if (package := str(home).partition(".")[0]) in _LIBRARIES:
        return home.startswith(_OUR_RULES)
    return package in _with_a_rule or not (is_installed(package) and _is_large(package))


def is_installed(package: str) -> bool:
    return "-packages" in str(getattr(sys.modules.get(package), "__file__", None))


@functools.cache
def _is_large(package: str) -> bool:
    return sum(name.startswith(f"{package}.") for name in list(sys.modules)) > _MOST_MODULES


def is_users(thing: Any) -> bool:
    """Whether this is a function, class or module of the reader's."""
    return isinstance(thing, FunctionType | ModuleType | type) and is_readers(home_of(thing))


def passes_values_on(function: Any) -> Any:
    """Marks a function of ours that calls the rules among its arguments, and never looks at an
    array's or a number's value. The compiler may give it symbols, whatever Python it uses."""
    function.passes_values_on = True
    return function


def adopt(rule: Any) -> None:
    """From now on, the package that this rule comes from is the reader's."""
    rule = inspect.unwrap(getattr(rule, "func", rule))
    _with_a_rule.add(str(getattr(rule, "__module__", None)).partition(".")[0])


@functools.lru_cache(maxsize=256)
def instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    """The bytecode, with that of the functions and comprehensions inside it."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return (*dis.get_instructions(code), *(i for part in inner for i in instructions(part)))


@functools.lru_cache(maxsize=256)
def words(code: CodeType) -> frozenset[str]:
    """The names, attributes and strings that it mentions."""
    found = (
        x for i in instructions(code) for x in (i.argval if type(i.argval) is tuple else [i.argval])
    )
    return frozenset(word for word in found if isinstance(word, str))


def attributes(function: FunctionType) -> Iterator[tuple[Any, str]]:
    """Each attribute that it reads, after the global or enclosed object that has it, or None."""
    known = {"self": function} | function.__globals__ | closure_of(function)
    for owner, i in pairwise(instructions(function.__code__)):
        if i.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            is_outside = owner.opname.endswith(("GLOBAL", "DEREF")) or owner.argval == "self"
            yield known.get(owner.argval) if is_outside else None, i.argval


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions that have a value."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def reachable(*rules: Any) -> list[Any]:
    """The rules, and all that they or the reader's functions that they call refer to by name."""
    seen: dict[int, Any] = {}
    waiting: list[tuple[Any, frozenset[str]]] = [(rule, frozenset()) for rule in rules[::-1]]
    entered = set()
    while waiting:
        thing, named = waiting.pop()
        visit = id(thing), named if isinstance(thing, ModuleType) else None
        if visit not in entered:
            entered.add(visit)
            seen[id(thing)] = thing
            named = words(thing.__code__) if isinstance(thing, FunctionType) else named
            waiting += ((part, named) for part in _parts(thing, named))
    return list(seen.values())


def _parts(thing: Any, named: frozenset[str]) -> Iterator[Any]:
    if isinstance(thing, functools.partial):
        yield from (thing.func, *thing.args, *thing.keywords.values())
    elif isinstance(thing, MethodType):
        yield from (thing.__func__, thing.__self__)
    elif type(thing) in (list, tuple, dict):
        yield from filter(callable, thing.values() if isinstance(thing, dict) else thing)
    elif is_users(type(thing)):
        yield from (
            *type(thing).__mro__,
            *filter(callable, getattr(thing, "__dict__", {}).values()),
        )
    elif not is_users(thing):  # a library's decorator, such as torch.no_grad(), or `fuse`
        yield inspect.getattr_static(thing, "__wrapped__", None) if callable(thing) else None
    elif isinstance(thing, FunctionType):
        loaded = {i.argval for i in instructions(thing.__code__) if i.opname.endswith("_GLOBAL")}
        yield from (thing.__globals__.get(name) for name in sorted(loaded))
        yield from (*closure_of(thing).values(), *(thing.__defaults__ or ()))
    elif isinstance(thing, ModuleType):
        yield from (value for name, value in vars(thing).items() if name in named)
    else:
        yield from filter(callable, vars(thing).values())


def functions_in(*rules: Any) -> list[FunctionType]:
    """The reader's functions that the rules reach."""
    return [x for x in reachable(*rules) if isinstance(x, FunctionType) and is_users(x)]


def texts_in(*functions: FunctionType) -> set[str]:
    """The strings in their code, among which are the keys that they read."""
    loads = (i for f in functions for i in instructions(f.__code__) if i.opname == "LOAD_CONST")
    return {i.argval for i in loads if isinstance(i.argval, str)}


def line_of(code: CodeType, number: int) -> tuple[str, int, str]:
    """The function's name, the line's number, and its text."""
    return code.co_name, number, linecache.getline(code.co_filename, number).strip()


def readers_lines(error: BaseException) -> list[tuple[str, int, str]]:
    """The reader's own lines that the error passed through, innermost last."""
    return [
        line_of(frame.f_code, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if is_readers(frame.f_globals.get("__name__"))
    ]
