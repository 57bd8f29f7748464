"""Runs models here and on the installed TFLite, and says whether the answers match and how the speeds compare.

The exit status is 0 if every model matches, 1 if one does not, and 2 for a mistake in the command.
"""

from __future__ import annotations

import argparse
import dataclasses

from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.terminal import USAGE_ERROR, Terminal
from tflite_shim.commands.comparison import wording
from tflite_shim.commands.comparison.compare import compare
from tflite_shim.commands.comparison.models import find_models
from tflite_shim.commands.comparison.page import render_page
from tflite_shim.commands.comparison.report import Report
from tflite_shim.commands.errors import USER_ERRORS
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.measurement.oracle import NoOracle
from tflite_shim.interpreter import Interpreter

SUMMARY = "check answers and speed against TFLite"
EXAMPLE = "tflite-shim compare model.tflite --shape 1,224,224,3 --shape 8,224,224,3 --html report.html"
_VERDICT_STYLES = {"match": "bold green", "mismatch": "bold red", "inconclusive": "bold yellow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", help=".tflite files, .tfsm modules, bundles, or folders of them")
    options.add_inputs(parser)
    add("--shape", type=options.parse_shapes, action="append", default=[], help=f"{options.SHAPE_HELP}; repeatable")
    add("--signature", metavar="KEY", help="compare only this signature, and give it the inputs and shapes")
    add("--invokes", metavar="N", type=options.at_least(1), default=3, help="invokes in a row per shape (%(default)s)")
    add("--atol", type=options.non_negative, help="allow this absolute error, instead of TFLite's own spread")
    add("--rtol", type=options.non_negative, help="allow this relative error, likewise")
    add("--layers", action="store_true", help="also check each operator alone, and name the first that diverges")
    add("--no-speed", action="store_true", help="skip the timing")
    add("--against", metavar="FILE", help="the .tflite file of a compiled module (the one beside it)")
    add("--html", metavar="FILE", type=options.output_file, help="also write a page with charts; implies --layers")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    arguments.models = [model for path in arguments.models for model in find_models(path)]
    options.protect_files(arguments, [*arguments.models, arguments.against], [arguments.html])
    reports = []
    for model in arguments.models:
        try:
            reports.append(_compare(model, arguments, terminal))
        except USER_ERRORS as error:
            if len(arguments.models) == 1 or isinstance(error, NoOracle):
                raise
            terminal.error(f"{model}: {error}")  # One bad file does not hide the others' results.
        else:
            if not arguments.json:
                _print_report(reports[-1], terminal)
    matched = sum(report.passed for report in reports)
    if arguments.html:
        arguments.html.write_text(render_page(reports), encoding="utf-8")
    if arguments.json:
        described = [{**dataclasses.asdict(r), "passed": r.passed, "speedup": r.speedup} for r in reports]
        terminal.json({"passed": matched == len(arguments.models), "reports": described})
    elif len(arguments.models) > 1:
        terminal.line(f"{matched} of {len(arguments.models)} models match.", "bold")
    return USAGE_ERROR if len(reports) < len(arguments.models) else int(matched < len(reports))


def _compare(model: str, arguments: argparse.Namespace, terminal: Terminal) -> Report:
    loaded = Interpreter(model)
    ports = Ports.of(loaded, arguments.signature)
    if arguments.input and len(arguments.shape) > 1:
        raise ValueError("--input goes with at most one --shape, since a file has one shape")
    metadata = options.metadata_for(model, loaded, ports, terminal)
    first = options.resized(ports, next(iter(arguments.shape), []))
    inputs = options.supplied_inputs(arguments, first, metadata, terminal).arrays
    with terminal.progress(model) as progress:
        return compare(
            model,
            signature=arguments.signature,
            inputs=inputs,
            shapes=[ports.assign(shapes, "shapes") for shapes in arguments.shape],
            invokes=arguments.invokes,
            seed=arguments.seed,
            num_threads=arguments.threads,
            atol=arguments.atol,
            rtol=arguments.rtol,
            layers=arguments.layers or bool(arguments.html),
            speed=not arguments.no_speed,
            against=arguments.against,
            progress=progress,
        )


def _print_report(report: Report, terminal: Terminal) -> None:
    terminal.line(report.model, "bold")
    for table in wording.output_tables(report.outputs):
        if table.title:
            terminal.line()
            terminal.line(table.title)
        terminal.records(table.columns, table.rows, table.text_columns)
    for note in report.notes:
        terminal.line(note, "yellow")
    if layers := wording.layers_text(report):
        terminal.line(layers)
    terminal.line(wording.verdict_text(report), _VERDICT_STYLES[report.verdict])
    for speed in wording.speed_texts(report):
        terminal.line(speed)
    terminal.line()
