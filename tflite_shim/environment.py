"""Where LiteRT finds its plug-ins. Nothing here needs any, so an environment only remembers its options."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, replace


class LogSeverity(enum.IntEnum):
    """In LiteRT's build for Windows. Nothing here logs."""

    DEBUG, VERBOSE, INFO, WARNING, ERROR, SILENT = range(-1, 5)


@dataclass(frozen=True)
class EnvironmentOptions:
    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""
    min_logger_severity: LogSeverity | None = None


class Environment:
    def __init__(self, options: EnvironmentOptions) -> None:
        self._options, self._is_closed = options, False

    @classmethod
    def create(
        cls,
        options: EnvironmentOptions | str | None = None,
        *,
        runtime_path: str | None = None,
        compiler_plugin_path: str = "",
        dispatch_library_path: str = "",
        compiler_cache_dir: str = "",
        min_logger_severity: LogSeverity | None = None,
    ) -> Environment:
        """Takes options, or their fields one by one. A string in place of the options is the runtime's path."""
        given = EnvironmentOptions(
            runtime_path, compiler_plugin_path, dispatch_library_path, compiler_cache_dir, min_logger_severity
        )
        if isinstance(options, str):
            if runtime_path is not None:
                raise ValueError("runtime_path was provided twice.")
            given = replace(given, runtime_path=options)
        elif options is not None:
            if given != EnvironmentOptions():
                raise ValueError("Pass either options or environment path shortcuts.")
            given = options
        return cls(replace(given, runtime_path=given.runtime_path or os.path.dirname(__file__)))

    def __enter__(self) -> Environment:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True

    @property
    def options(self) -> EnvironmentOptions:
        return self._options

    @property
    def capsule(self) -> object:
        """There is no C++ object behind it."""
        if self._is_closed:
            raise ValueError("Environment is no longer valid")
        return self
