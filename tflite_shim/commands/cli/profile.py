"""Prints a profile within the terminal's width."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.comparison.wording import duration_text, printable
from tflite_shim.commands.measurement.profiles import DispatchTime, by_kind

_FIGURES = ("Calls", "Time", "Share", "GMAC/s")
_COLUMN_GAP = 2
_NARROWEST_NAMES = 16
_LONGEST_LIST = 200
_SLOWEST = 30


def print_profile(dispatches: Sequence[DispatchTime], terminal: Terminal) -> None:
    _print_table("Kind of dispatch", by_kind(dispatches), terminal)
    if len(dispatches) <= _LONGEST_LIST:
        _print_table("Operators", dispatches, terminal)
    else:
        _print_table("Operators", sorted(dispatches, key=lambda each: -each.microseconds)[:_SLOWEST], terminal)
        terminal.line(f"The slowest {_SLOWEST} of {len(dispatches)}; --json lists all.")


def _print_table(title: str, dispatches: Sequence[DispatchTime], terminal: Terminal) -> None:
    figures = [_figures(each) for each in dispatches]
    taken = sum(max(map(len, column)) + _COLUMN_GAP for column in zip(_FIGURES, *figures, strict=True))
    room = max(terminal.width - taken, _NARROWEST_NAMES)
    terminal.line()
    terminal.table(
        [title, *_FIGURES], ([_name(each, room), *row] for each, row in zip(dispatches, figures, strict=True))
    )


def _figures(dispatch: DispatchTime) -> list[str]:
    rate = f"{dispatch.gmacs:.1f}" if dispatch.gmacs else ""
    return [f"{dispatch.calls:g}", duration_text(dispatch.microseconds / 1e3), f"{dispatch.share:.1%}", rate]


def _name(dispatch: DispatchTime, room: int) -> str:
    """A name that is too long loses its middle, since its ends say where in the model it is."""
    name = printable(dispatch.operators) + (" (NumPy)" if dispatch.on_numpy else "")
    if len(name) <= room:
        return name
    tail = (room - 1) // 2
    return f"{name[: room - 1 - tail]}\u2026{name[-tail:]}"
