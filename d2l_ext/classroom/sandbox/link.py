"""Calls between a judge and a student's process, in both directions."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from d2l_ext.checks.borrowing import Borrowed
from d2l_ext.checks.failure import CheckFailed
from d2l_ext.classroom.sandbox.channel import Channel, Stopped
from d2l_ext.classroom.sandbox.limits import NOTEBOOK_OUTPUT_BYTES
from d2l_ext.classroom.sandbox.values import Values

# These only fetch. With any other, such as `==`, an object could pass judgement on itself.
HARMLESS = {f"__{name}__" for name in ("call", "iter", "next", "len", "getitem")}


class Remote:
    """A function, or anything else that is not data, which stays in the other process."""

    signature: Any = None  # of the function that it stands in for, whose keywords may differ

    def __init__(self, link: "Link", key: int, name: str) -> None:
        self._link, self._key, self.__name__, self.__doc__ = link, key, name, None

    def __bool__(self) -> bool:
        return True

    def _relay(self, function: Callable[..., Any], arguments: tuple) -> Any:
        return self._link.ask("beside", function.__module__, function.__name__, self, *arguments)


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: Remote, /, *arguments: Any, **keywords: Any) -> Any:
        with suppress(AttributeError, TypeError):
            bound = self.signature.bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        return self._link.ask("apply", self, name, arguments, tuple(keywords.items()))

    return method


for _name in HARMLESS:
    setattr(Remote, _name, _forwarded(_name))


class Link:
    """Each `do_*` method is something that the other side may ask for."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.values = channel, Values(type(self).__name__, self.export, self.adopt)
        self.exported: dict[int, Any] = {}
        self._remotes: dict[int, Remote] = {}
        self.stopped: Stopped | None = None

    def ask(self, what: str, *operands: Any) -> Any:
        try:
            if self.stopped:
                raise self.stopped
            self.channel.send({"ask": what, **self.values.pack(operands)})
            reply = self.serve()
        except Stopped as stopped:
            self.stopped = stopped
            raise
        result = self.values.unpack(reply)[0]
        self.hear(reply)
        if "error" in reply:
            raise self.rebuild(**reply["error"])
        return result

    def serve(self) -> dict[str, Any]:
        """Do as asked until a reply arrives."""
        while True:
            self.channel.room = NOTEBOOK_OUTPUT_BYTES
            if "ask" not in (message := self.channel.receive()):
                return message
            request, result, reply = self.values.unpack(message), None, {}
            try:
                result = getattr(self, f"do_{message['ask']}")(*request)
            except Stopped:
                raise
            except BaseException as error:
                reply["error"] = self.describe(error)
            # The request goes back too, with whatever was changed in place.
            self.channel.send(reply | self.extras() | self.values.pack((result, request)))

    def do_apply(self, target: Any, name: str, arguments: tuple, keywords: tuple) -> Any:
        is_open = id(target) in self.exported and name in HARMLESS
        if not (method := is_open and getattr(type(target), name, None)):
            raise TypeError(f"{type(target).__name__} has no {name}")
        return method(target, *arguments, **dict(keywords))

    def extras(self) -> dict[str, Any]:
        """What goes with each reply, for the other side to `hear`."""
        return {}

    def hear(self, reply: dict[str, Any]) -> None:
        pass

    def export(self, thing: Any) -> list:
        if isinstance(thing, Remote):
            return ["yours", thing._key]
        self.exported[id(thing)] = thing
        return ["mine", id(thing), str(getattr(thing, "__name__", type(thing).__name__))]

    def adopt(self, whose: str, key: Any, name: str = "") -> Any:
        if whose == "yours":
            return self.exported[key]
        return self._remotes.setdefault(key, Remote(self, key, name))

    def describe(self, error: BaseException) -> dict[str, Any]:
        kinds = [(kind.__module__, kind.__name__) for kind in type(error).__mro__]
        return {"kinds": kinds, "message": str(error)}

    def rebuild(self, kinds: list, message: str, line: str = "") -> Exception:
        """An error of the nearest class that this side knows. Never a check's own verdict."""
        for module, name in kinds:
            kind: Any = vars(sys.modules.get(module, sys)).get(name)
            if kind is Borrowed:
                return Borrowed()
            is_error = isinstance(kind, type) and issubclass(kind, Exception)
            if is_error and not issubclass(kind, CheckFailed):
                return kind.__new__(kind, message)
        return RuntimeError(message)
