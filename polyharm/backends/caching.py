"""A cache on an instance, for a method that takes arguments."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any


def cached_method[Value](compute: Callable[..., Value]) -> Callable[..., Value]:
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
