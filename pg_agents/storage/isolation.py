"""A copy of a function that can be called without the original's state changing."""

import contextlib
import copy
import enum
import functools
import logging
import random
from collections.abc import Iterator
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace, new_class
from typing import Any

import numpy as np

from pg_agents.jit.user_code import is_users, names_in


@contextlib.contextmanager
def isolated(function: Any) -> Iterator[Any]:
    """The copy has its own variables, objects, classes and modules, and it prints nothing."""
    names, count = {"__call__"}, 0
    while count < len(names):  # Each round may find more code, and so more names.
        count, twin = len(names), _Copier(names).copy(function)
    states = random.getstate(), np.random.get_state()
    try:
        yield twin
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class _Copier:
    """A deep copy that takes only the attributes whose `names` are in some code on the way."""

    def __init__(self, names: set[str]) -> None:
        self.names = names
        self._twins: dict[int, tuple[Any, Any]] = {}

    def copy(self, value: Any) -> Any:
        if id(value) not in self._twins:
            self._keep(value, self._new_twin(value))
        return self._twins[id(value)][1]

    def _keep(self, value: Any, twin: Any) -> Any:
        self._twins[id(value)] = value, twin
        return twin

    def _new_twin(self, value: Any) -> Any:
        match value:
            case FunctionType():
                return self._function(value) if is_users(value.__globals__) else value
            case MethodType(__func__=FunctionType() as function):
                self.names.update(names_in(function.__code__))
                return MethodType(self.copy(function), self.copy(value.__self__))
            case functools.partial():
                arguments, keywords = self.copy(value.args), self.copy(value.keywords)
                return functools.partial(self.copy(value.func), *arguments, **keywords)
            case _ if isinstance(value, logging.Logger) or value is logging:
                return logging.Logger("silent", logging.CRITICAL + 1)
            case ModuleType() if not is_users(vars(value)):
                return value
            case ModuleType():
                return self._fill(self._keep(value, SimpleNamespace()), vars(value))
            case type():
                return self._class(value)
            case _ if type(value) in (list, tuple):
                return type(value)(map(self.copy, value))
            case _ if type(value) is dict:
                return {key: self.copy(item) for key, item in value.items()}
            case _ if hasattr(value, "_trainer") and hasattr(value, "learn"):  # An agent.
                seen = {name: getattr(value, name) for name in self.names if hasattr(value, name)}
                data = {name: one for name, one in seen.items() if not isinstance(one, MethodType)}
                return self._fill(self._keep(value, SimpleNamespace()), data)
            case _ if type(value).__new__ is object.__new__ and hasattr(value, "__dict__"):
                twin = self._keep(value, object.__new__(self.copy(type(value))))
                vars(twin).update(self._named(vars(value)))
                return twin
        return copy.deepcopy(value)

    def _named(self, members: Any) -> dict[str, Any]:
        return {name: self.copy(members[name]) for name in self.names & members.keys()}

    def _fill(self, twin: Any, members: Any) -> Any:
        for name, member in self._named(members).items():
            setattr(twin, name, member)
        return twin

    def _class(self, cls: type) -> type:
        members = {name: one for base in cls.__mro__[-2::-1] for name, one in vars(base).items()}
        for name in self.names & members.keys():
            code = getattr(getattr(members[name], "fget", members[name]), "__code__", None)
            self.names.update(names_in(code) if code else ())
        if issubclass(cls, enum.Enum) or not is_users({"__name__": cls.__module__}):
            return cls
        data = {
            name: one
            for name, one in members.items()
            if isinstance(one, FunctionType) or not hasattr(type(one), "__get__")
        }
        data = {name: data[name] for name in data if name == "__call__" or name[:2] != "__"}
        return self._fill(self._keep(cls, new_class(cls.__name__, (cls,))), data)

    def _function(self, function: FunctionType) -> FunctionType:
        code, closure = function.__code__, function.__closure__ or ()
        own, cells = set(names_in(code)), tuple(CellType() for _ in closure)
        self.names |= own
        twin = self._keep(function, FunctionType(code, {"print": _ignore}, closure=cells))
        read = own & function.__globals__.keys()
        twin.__globals__.update({name: self.copy(function.__globals__[name]) for name in read})
        for name, cell, original in zip(code.co_freevars, cells, closure, strict=True):
            content = original.cell_contents
            cell.cell_contents = content if name == "__class__" else self.copy(content)
        twin.__defaults__ = self.copy(function.__defaults__)
        twin.__kwdefaults__ = self.copy(function.__kwdefaults__)
        return self._fill(twin, vars(function))


def _ignore(*arguments: Any, **keywords: Any) -> None:
    pass
