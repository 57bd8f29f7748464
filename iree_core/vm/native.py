"""Modules whose functions are plain Python callables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

NativeFunction = tuple[str, Callable[..., Any]]
"""A calling convention, such as `"rI_r"`, and the callable.

The callable takes positional arguments, and returns None, one result or a tuple of results. Results are trusted:
integers must be Python ints that fit their type. It fails by raising, usually a `VmError`.
"""


class NativeModule:
    """A named set of native functions: a mapping, or a resolver that finds each by name when first imported.

    A context that links it registers its `ref_types` with the instance.
    """

    def __init__(
        self,
        name: str,
        functions: Mapping[str, NativeFunction] | Callable[[str], NativeFunction | None],
        ref_types: Mapping[str, type] | None = None,
    ) -> None:
        self.name, self.ref_types = name, ref_types or {}
        self._resolve = functions.get if isinstance(functions, Mapping) else functions

    def lookup(self, name: str) -> NativeFunction | None:
        """The function that bytecode imports as `"<module name>.<name>"`."""
        return self._resolve(name)
