"""The functions that this process can run, by name. A handler's name is also its queue."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Callable, NamedTuple

from . import _native
from ._definitions import Policy
from ._errors import ExistsError, InvalidError
from ._run import Run
from ._values import text, wrong_type

Function = Callable[..., Any]


class Handler(NamedTuple):
    function: Function
    call: Callable[[Run], object]
    policy: Policy


def _taking_a_run(function: Function) -> Callable[[Run], object]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"handler {function!r} is a generator, so calling it would run nothing")
    signature = inspect.signature(function)
    with contextlib.suppress(TypeError):
        signature.bind(None)
        return function
    with contextlib.suppress(TypeError):
        signature.bind()
        return lambda run: function()
    raise TypeError(f"handler {function!r} must take the run, or nothing, not {signature}")


def _loaded_twice(old: Function, new: Function) -> bool:
    """As when a module is reloaded, or is both __main__ and imported. Closures share their code."""
    first, second = (getattr(inspect.unwrap(each), "__code__", None) for each in (old, new))
    if first is None or second is None or first is second:
        return False
    return first == second and inspect.getabsfile(first) == inspect.getabsfile(second)


class Handlers:
    def __init__(self) -> None:
        self.by_name: dict[str, Handler] = {}
        self._names: dict[int, tuple[str, Function]] = {}  # by id, which the reference reserves

    def name_of(self, function: Function) -> str | None:
        if id(function) in self._names:
            return self._names[id(function)][0]
        # A bound method is a new object at each look.
        return next((name for name, old in self.by_name.items() if old.function == function), None)

    def choose_name(self, function: Function, key: str | None) -> str:
        """Leaves out the module, so that the name is the same under __main__ and after a move.
        Closures and lambdas share their names, and go by the key of their job."""
        if not callable(function):
            raise wrong_type("a handler", function, "a function")
        own = getattr(function, "__name__", "<none>")
        if key is not None and "<" in getattr(function, "__qualname__", own):
            own = key
        name = self.name_of(function) or own
        if name in ("<none>", "<lambda>"):
            raise InvalidError(f"handler {function!r} has no name", 'Give it one with name="...".')
        return name

    def register(self, name: str, function: Function, policy: Policy) -> bool:
        """Returns whether the function takes the place of an earlier load of itself."""
        if not 0 < len(text("name", name).encode()) <= _native.NAME_MAX or not name.isprintable():
            raise InvalidError(
                f"{name!r:.100} cannot name a handler",
                f"Use 1 to {_native.NAME_MAX} bytes of printable text.",
            )
        old = self.by_name.get(name)
        if old is None and len(self.by_name) == _native.QUEUES_MAX:
            raise InvalidError(
                f"handler {name!r} is one more than the {_native.QUEUES_MAX} that a Store can have",
                "Let jobs share a function, and tell them apart by their data.",
            )
        if old is not None:
            if old.function == function:
                return False
            if not _loaded_twice(old.function, function):
                raise ExistsError(
                    f"two handlers are named {name!r}: {old.function!r} and {function!r}",
                    'Give one of them another name with name="...".',
                )
        self.by_name[name] = Handler(function, _taking_a_run(function), policy)
        self._names.setdefault(id(function), (name, function))
        return old is not None
