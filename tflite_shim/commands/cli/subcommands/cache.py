"""Shows or empties the folder of compiled models. TFLITE_SHIM_CACHE names another one."""

from __future__ import annotations

import argparse

from tflite_shim import cache
from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.terminal import Terminal

SUMMARY = "show or clear the cache of compiled models"
EXAMPLE = "tflite-shim cache info"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["info", "clear"])
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    report: dict[str, object]
    if arguments.action == "clear":
        report = {"folder": cache.folder(), "removed": cache.clear()}
        text = f"Removed {report['removed']} entries from {report['folder']}."
    else:
        info = cache.info()
        report = info._asdict()
        text = (
            f"{info.folder}: {info.entries} entries, {info.size / 2**20:.1f} of at most {info.limit / 2**20:.0f} MiB."
        )
        text += f" It is not used: {info.problem}" if info.problem else ""
    if arguments.json:
        terminal.json(report)
    else:
        terminal.line(text)
    return 0
