"""Lists the files of a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator

_ARCHIVERS_FOLDER = "__MACOSX"


def visible_files(folder: str) -> Iterator[str]:
    """At any depth, in the order of their names. Links are followed, unless they lead to a folder above."""
    return _walk(folder, frozenset())


def _walk(folder: str, above: frozenset[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        listed = sorted((each.path, each.is_dir()) for each in entries if not _is_hidden(each.name))
    for path, is_folder in listed:
        yield from _walk(path, above | {real}) if is_folder else [path]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == _ARCHIVERS_FOLDER
