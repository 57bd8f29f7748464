"""All that commands print. Text from a model is never markup or an escape sequence."""

from __future__ import annotations

import contextlib
import functools
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.status import Status
from rich.table import Table
from rich.text import Text

from iree_core.progress import listening
from tflite_shim.commands.comparison.wording import printable
from tflite_shim.commands.errors import error_text
from tflite_shim.commands.plain import plain

USAGE_ERROR = 2
_STYLES = {
    "ok": "green",
    "weak": "yellow",
    "differs": "bold red",
    "match": "green",
    "mismatch": "bold red",
    "failed": "bold red",
}
_UNLIMITED_WIDTH = 10_000


class Terminal:
    def __init__(self) -> None:
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        self._stdout = sys.stdout  # While a spinner shows, rich leads `sys.stdout` to standard error.
        self._out = Console(file=self._stdout, width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
        self._err = Console(stderr=True)
        self._status: Status | None = None

    @property
    def width(self) -> int:
        """The terminal's, or in a pipe that of COLUMNS, or 80."""
        return shutil.get_terminal_size().columns

    def line(self, text: str = "", style: str = "") -> None:
        self._out.print(Text(printable(text), style), soft_wrap=True)

    def paragraph(self, text: str, indent: int = 0) -> None:
        """Wrapped to the width. Its later lines are indented further."""
        first, later = " " * indent, " " * (indent + 2)
        for line in textwrap.wrap(text, self.width, initial_indent=first, subsequent_indent=later):
            self.line(line)

    def text(self, text: str) -> None:
        print("\n".join(printable(line.expandtabs()) for line in text.split("\n")))

    def note(self, text: str) -> None:
        self._err.print(Text(f"note: {printable(text)}", "yellow"), soft_wrap=True)

    def error(self, error: BaseException | str) -> None:
        self._err.print(Text(f"tflite-shim: error: {printable(error_text(error))}", "red"), soft_wrap=True)

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
        """The first `text_columns` are aligned left, and figures right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for position, column in enumerate(columns):
            table.add_column(Text(column), justify="left" if position < text_columns else "right", overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(str(cell)), _STYLES.get(str(cell), "")) for cell in row))
        self._out.print(table)

    def records(self, columns: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
        """A table, or a paragraph for each row where the terminal is too narrow for that."""
        width = sum(max(map(len, column)) + 2 for column in zip(columns, *rows, strict=True))
        if width <= self._out.width:
            return self.table(columns, rows, text_columns)
        for title, *cells, result in rows:
            self._out.print(Text.assemble(f"  {printable(title)}: ", (result, _STYLES.get(result, ""))), soft_wrap=True)
            figures = (f"{name} {cell}" for name, cell in zip(columns[1:], cells, strict=False) if cell)
            self._out.print(Padding(Text(printable(" \u00b7 ".join(figures))), (0, 0, 0, 4), expand=False))

    def json(self, value: object) -> None:
        print(_indented(plain(value)))

    def json_line(self, value: dict[str, Any]) -> None:
        """The value must be `plain` already."""
        print(json.dumps(value, allow_nan=False), file=self._stdout)

    def row(self, text: str) -> None:
        """One of very many lines, which rich would take longer to print than a model to compute."""
        print(printable(text), file=self._stdout)

    @contextlib.contextmanager
    def progress(self, message: str, *, unless_printing: bool = False) -> Iterator[Callable[[str], None]]:
        """Shows a spinner on a terminal, and nothing in a pipe. The function adds what is being done now.

        While the compiler works, its stage follows. With `unless_printing`, it gives way to rows on the same terminal.
        """
        if not sys.stderr.isatty() or (unless_printing and sys.stdout.isatty()):
            yield lambda detail: None
            return
        parts = {"message": message, "detail": "", "stage": ""}

        def show(part: str, text: str) -> None:
            parts[part] = text
            status.update(Text(printable(": ".join(filter(None, parts.values())))))

        self._status = status = self._err.status(Text(printable(message)), refresh_per_second=4)
        with status, listening(functools.partial(show, "stage")):
            yield functools.partial(show, "detail")
        self._status = None

    @contextlib.contextmanager
    def without_progress(self) -> Iterator[None]:
        """Takes the spinner away while something is printed."""
        if self._status:
            self._status.stop()
        yield
        if self._status:
            self._status.start()


def _indented(value: object, margin: str = "") -> str:
    """JSON in which a tensor takes one line, and not one for each of its million numbers."""
    inner = margin + "  "
    match value:
        case dict() if value:
            items, ends = [f"{json.dumps(str(key))}: {_indented(item, inner)}" for key, item in value.items()], "{}"
        case [dict(), *_] | [[dict(), *_], *_]:
            items, ends = [_indented(item, inner) for item in value], "[]"
        case _:
            return json.dumps(value, allow_nan=False)
    lines = ",\n".join(inner + item for item in items)
    return f"{ends[0]}\n{lines}\n{margin}{ends[1]}"
