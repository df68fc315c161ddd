"""Telling a function apart from itself once a variable that it reads has changed.

JAX knows a function by its identity, so after ``MOMENTUM = 0.9`` in a notebook it would run the old program.
"""

import dis
import functools
import types
from collections.abc import Callable, Hashable
from typing import Any


class Captured:
    """A function, equal to another only if the outer variables that it reads were the same."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._alive: list[Any] = []  # so that no other object takes an id that the key holds
        self._key = self._describe(function, set())

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Captured) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Captured, (self.function,)

    def _describe(self, value: Any, seen: set[int]) -> Hashable:
        if isinstance(value, bool | int | float | complex | str | None):
            return repr(value)
        self._alive.append(value)
        if isinstance(value, types.MethodType):
            return self._describe(value.__func__, seen), self._describe(value.__self__, seen)
        if not isinstance(value, types.FunctionType) or id(value) in seen:
            return id(value)
        seen.add(id(value))
        return id(value), *(self._describe(each, seen) for each in _outer_values(value))


def _outer_values(function: types.FunctionType) -> list[Any]:
    names, scope = _names_read(function.__code__), function.__globals__
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    enclosed = [cell.cell_contents for name, cell in cells if name in names and _is_set(cell)]
    # Functions from other modules are a library's, whose variables a user does not change.
    own = [scope[name] for name in names if name in scope]
    return enclosed + [each for each in own if getattr(each, "__globals__", scope) is scope]


def _is_set(cell: types.CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


@functools.lru_cache(maxsize=1024)
def _names_read(code: types.CodeType) -> tuple[str, ...]:
    """Less those that the code itself sets, such as a count of its calls."""
    names = {*code.co_names, *code.co_freevars}
    for inner in (constant for constant in code.co_consts if isinstance(constant, types.CodeType)):
        names.update(_names_read(inner))
    stores = (step for step in dis.get_instructions(code) if step.opname in ("STORE_GLOBAL", "STORE_DEREF"))
    return tuple(sorted(names - {step.argval for step in stores}))
