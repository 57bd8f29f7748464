"""Folds the numbered tensors of a long list, such as a language model's 60 caches, into a row for each family."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

SHORT_LIST = 12

_SMALLEST_FAMILY = 3
_NUMBER = re.compile(r"(\d+)")
_T = TypeVar("_T")


def families(
    items: Sequence[_T], name_of: Callable[[_T], str], likeness: Callable[[_T], Hashable]
) -> list[tuple[str, list[_T]]]:
    """Titles with their members, which are alike and whose names differ only in numbers."""
    if len(items) <= SHORT_LIST:
        return [(name_of(item), [item]) for item in items]
    groups: defaultdict[Hashable, list[_T]] = defaultdict(list)
    for item in items:
        groups[tuple(_NUMBER.split(name_of(item))[::2]), likeness(item)].append(item)
    rows = []
    for members in groups.values():
        if len(members) < _SMALLEST_FAMILY:
            rows += [(name_of(member), [member]) for member in members]
        else:
            rows.append((f"{_pattern([name_of(member) for member in members])} ({len(members)})", members))
    return rows


def _pattern(names: Sequence[str]) -> str:
    columns = zip(*map(_NUMBER.split, names), strict=True)
    return "".join(pieces[0] if len(set(pieces)) == 1 else "*" for pieces in columns)
