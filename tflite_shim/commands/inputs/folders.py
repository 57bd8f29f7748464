"""Lists the files of a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator

from iree_core.system.files import reachable

_ARCHIVERS_FOLDER = "__MACOSX"


def visible_files(folder: str) -> Iterator[str]:
    """At any depth, in the order of their names. Links are followed, unless they lead to a folder above."""
    return _walk(folder, ())


def _walk(folder: str, above: tuple[os.stat_result, ...]) -> Iterator[str]:
    status = os.stat(reachable(folder))
    if status.st_ino and any(os.path.samestat(status, each) for each in above):  # Some drives number no files.
        return
    with os.scandir(reachable(folder)) as entries:
        listed = sorted((each.name, each.is_dir()) for each in entries if not _is_hidden(each.name))
    for name, is_folder in listed:
        path = os.path.join(folder, name)
        yield from _walk(path, (*above, status)) if is_folder else [path]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == _ARCHIVERS_FOLDER
