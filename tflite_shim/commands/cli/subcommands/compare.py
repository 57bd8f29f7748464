"""Runs models here and on the installed TFLite, and says whether the answers match and how the speeds compare.

On a folder of pictures or sounds, it also says how often both decide alike. With --against, another model takes
TFLite's place. The exit status is 0 if every model matches, 1 if one does not, and 2 if one cannot be compared.
"""

from __future__ import annotations

import argparse
import functools
import itertools
from typing import Any

from iree_core.system.paths import LongPath
from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.terminal import USAGE_ERROR, Terminal
from tflite_shim.commands.comparison import tables, wording
from tflite_shim.commands.comparison.compare import compare
from tflite_shim.commands.comparison.models import find_models
from tflite_shim.commands.comparison.page import render_page
from tflite_shim.commands.comparison.report import Interrupted, Report
from tflite_shim.commands.plain import shown_fields

SUMMARY = "check answers and speed against TFLite, or against another model"
EXAMPLE = "tflite-shim compare model.tflite --input photos --html report.html"
_VERDICT_STYLES = {"match": "bold green", "mismatch": "bold red", "failed": "bold red", "inconclusive": "bold yellow"}
_EXIT_STATUSES = {"match": 0, "mismatch": 1, "inconclusive": 1, "failed": USAGE_ERROR}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", help=".tflite files, .tfsm modules, bundles, or folders of them")
    options.add_inputs(parser)
    truth = "a table of file names and labels, or an array of classes (else the names of subfolders)"
    options.add_meanings(parser).add_argument("--truth", metavar="FILE", type=LongPath, help=truth)
    add("--against", metavar="FILE", help="a twin to compare with, such as the float model; or a module's .tflite file")
    add("--shape", type=options.parse_shapes, action="append", default=[], help=f"{options.SHAPE_HELP}; repeatable")
    add("--signature", metavar="KEY", help="compare only this signature, and give it the inputs and shapes")
    add("--invokes", metavar="N", type=options.at_least(1), default=3, help="invokes in a row per shape (%(default)s)")
    add("--atol", type=options.non_negative, help="allow this absolute error, instead of TFLite's own spread")
    add("--rtol", type=options.non_negative, help="allow this relative error, likewise")
    add("--min-agreement", metavar="SHARE", type=options.number, help="the least agreement that passes, such as 0.99")
    add("--layers", action="store_true", help="name the first operator that diverges, or a twin's that loses most")
    add("--no-speed", action="store_true", help="skip the timing")
    add("--html", metavar="FILE", type=options.output_file, help="also write a page with charts; implies --layers")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    models = (model for path in arguments.models for model in find_models(path))
    others = [arguments.against, arguments.labels, arguments.truth]
    options.protect_files(itertools.chain(models, others, options.input_files(arguments)), [arguments.html])
    try:
        with terminal.progress("comparing") as progress:
            whole = compare(
                arguments.models if arguments.models[1:] else arguments.models[0],
                against=arguments.against,
                inputs=options.given_inputs(arguments),
                shapes=arguments.shape,
                truth=arguments.truth,
                invokes=arguments.invokes,
                atol=arguments.atol,
                rtol=arguments.rtol,
                min_agreement=arguments.min_agreement,
                layers=arguments.layers or bool(arguments.html),
                speed=not arguments.no_speed,
                progress=progress,
                on_report=functools.partial(_print_notes if arguments.json else _print_report, terminal),
                **options.shared_keywords(arguments),
            )
    except Interrupted as interruption:
        whole = interruption.report
    reports = whole.reports or (whole,)
    if arguments.html:
        arguments.html.write_text(render_page(reports), encoding="utf-8")
    if arguments.json:
        terminal.json({"passed": whole.passed, "reports": list(map(_described, reports))})
    elif whole.reports:
        _print_table(tables.model_table(reports), terminal)
        terminal.line(wording.tally_text(reports), "bold")
    if whole.interrupted:
        raise KeyboardInterrupt
    return _EXIT_STATUSES[whole.verdict]


def _described(report: Report) -> dict[str, Any]:
    fields = {key: value for key, value in shown_fields(report).items() if key != "reports"}
    return {**fields, "passed": report.passed, "speedup": report.speedup, "worst_layer": report.worst_layer}


def _print_notes(terminal: Terminal, report: Report) -> None:
    for note in report.notes:
        terminal.note(note)
    if report.error:
        terminal.error(f"{report.model}: {report.error}")


def _print_report(terminal: Terminal, report: Report) -> None:
    with terminal.without_progress():
        terminal.line(report.model, "bold")
        for table in tables.output_tables(report):
            if table.title:
                terminal.line()
                terminal.line(table.title)
            (terminal.table if report.against else terminal.records)(table.columns, table.rows, table.text_columns)
        for table in filter(None, [tables.sample_table(report), tables.ranking_table(report)]):
            terminal.line()
            _print_table(table, terminal)
        if report.dataset:
            terminal.line()
        for note in report.notes:
            terminal.line(note, "yellow")
        for text in wording.finding_texts(report):
            terminal.line(text)
        terminal.line(wording.verdict_text(report), _VERDICT_STYLES[report.verdict])
        for speed in wording.speed_texts(report):
            terminal.line(speed)
        terminal.line()


def _print_table(table: tables.Table, terminal: Terminal) -> None:
    if table.title:
        terminal.line(table.title)
    terminal.table(table.columns, table.rows, table.text_columns)
