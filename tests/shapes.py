"""The type checker that enforces the jaxtyping shapes."""

from functools import wraps
from inspect import signature
from types import UnionType
from typing import Union, get_origin

from jaxtyping import AbstractArray


def _options(hint):
    return hint.__args__ if get_origin(hint) in (Union, UnionType) else (hint,)


def _is_shape(hint):
    return any(
        isinstance(kind, type) and issubclass(kind, AbstractArray) for kind in _options(hint)
    )


def checked(function):
    """Check the arguments and the result that have shapes. mypy sees to the other annotations."""
    shapes = {name: hint for name, hint in function.__annotations__.items() if _is_shape(hint)}
    parameters = signature(function)

    @wraps(function)
    def wrapper(*arguments, **keywords):
        values = parameters.bind(*arguments, **keywords).arguments
        values["return"] = function(*arguments, **keywords)
        for name in (name for name in shapes if name in values):
            if not isinstance(values[name], _options(shapes[name])):
                raise TypeError(f"{name} of {function.__qualname__} is not {shapes[name]}")
        return values["return"]

    return wrapper if shapes else function
