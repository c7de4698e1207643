"""Caches on an instance, which are safe to fork under."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """`functools.cached_property` without its lock. Two threads may both compute the value, and the first is kept.

    Python 3.11 holds one lock for all instances while it computes, and a child forked meanwhile waits on it for ever.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._name, self._compute(instance))


def cached_method(compute: Callable[..., Value]) -> Callable[..., Value]:
    """A method of an immutable value, whose result is kept for each tuple of positional arguments."""
    name = f"_results_of{compute.__name__}"

    @wraps(compute)
    def method(instance: Any, *arguments: Hashable) -> Value:
        try:
            return instance.__dict__[name][arguments]
        except KeyError:
            pass
        return vars(instance).setdefault(name, {}).setdefault(arguments, compute(instance, *arguments))

    return method
