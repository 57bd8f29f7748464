"""Shows a model's inputs, outputs, signatures, metadata and operators, and what is unsupported or runs on NumPy.

Of a bundle it lists the contents. It compiles no kernels, unless it is asked to dump their code.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from tflite_shim.commands import inspection
from tflite_shim.commands.cli import options
from tflite_shim.commands.cli.metadata import print_metadata
from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.families import families
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.subject import metadata_for
from tflite_shim.file.paths import open_bundle
from tflite_shim.interpreter import Interpreter

SUMMARY = "describe a model"
EXAMPLE = "tflite-shim inspect model.tflite --dump graph"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--shape", type=options.parse_shapes, default=[], help=options.SHAPE_HELP)
    parser.add_argument("--dump", choices=inspection.STAGES, help="print one stage of the compiler instead")
    options.add_json(parser)


def execute(arguments: argparse.Namespace, terminal: Terminal) -> int:
    report: dict[str, Any] = {"model": arguments.model}
    with open_bundle(arguments.model) as bundle:
        describes_model = bundle is None or len(bundle.models()) == 1 or arguments.dump or arguments.shape
        if bundle:
            report["contents"] = [
                {"path": bundle.path_to(each), "kind": each.kind.value, "bytes": each.size} for each in bundle.walk()
            ]
    if describes_model:
        report |= _describe(arguments, terminal)
    if arguments.json:
        terminal.json(report)
    elif arguments.dump:
        terminal.text(report["text"])
    else:
        if "contents" in report:
            _print_contents(report, terminal)
        if describes_model:
            _print_description(report, terminal)
    return 0


def _describe(arguments: argparse.Namespace, terminal: Terminal) -> dict[str, Any]:
    interpreter = Interpreter(arguments.model)
    main = Ports.of(interpreter).resized(arguments.shape)
    metadata = metadata_for(arguments.model, interpreter, main, terminal.note)
    with terminal.progress(arguments.model):
        if arguments.dump:
            return {"stage": arguments.dump, "text": "\n".join(inspection.dump(interpreter, main, arguments.dump))}
        return inspection.describe(interpreter, main, metadata)


def _print_contents(report: Mapping[str, Any], terminal: Terminal) -> None:
    models = [each["path"] for each in report["contents"] if each["kind"] == "model"]
    terminal.line(f"{report['model']}: a bundle of {len(models)} model(s)", "bold")
    rows = ([each["path"], each["kind"], f"{each['bytes']:,}"] for each in report["contents"])
    terminal.table(["Path", "Kind", "Bytes"], rows, 2)
    terminal.line()
    if len(models) > 1:
        terminal.line(f"A path leads to each, as in {report['model']}/{models[0]}")


def _print_description(report: Mapping[str, Any], terminal: Terminal) -> None:
    terminal.line(f"{report['model']}: {report['subgraphs']} subgraph(s)", "bold")
    _print_ports(report, terminal)
    for key, ports in report["signatures"].items():
        terminal.line(f"Signature {key}", "bold")
        _print_ports(ports, terminal)
    if report["metadata"]:
        print_metadata(report["metadata"], terminal)
    if report["operators"]:
        rows = ([name, _runs_on(report, name), count] for name, count in report["operators"].items())
        terminal.table(["Operator", "Runs on", "Count"], rows, 2)
        terminal.line()
    if sizes := report["constant_bytes"]:
        terminal.line(f"Constants: {', '.join(f'{size:,} bytes of {dtype}' for dtype, size in sizes.items())}.")
    if report["unsupported"]:
        terminal.line(f"Unsupported: {', '.join(report['unsupported'])}.", "bold red")
    if report["problem"]:
        where = " at these shapes (--shape gives others)" if report["problem_is_shape"] else ""
        terminal.line(f"It cannot run{where}: {' '.join(report['problem'].split())}", "bold red")
    elif report["numpy_operators"]:
        terminal.line(f"Falls back to NumPy: {', '.join(report['numpy_operators'])}.", "yellow")
    else:
        terminal.line("Every operator is supported and compiled.", "green")


def _runs_on(report: Mapping[str, Any], operator: str) -> str:
    if operator in report["unsupported"]:
        return "unsupported"
    if report["unsupported"] or report["problem"]:
        return ""
    on_numpy = report["numpy_operators"].get(operator, 0)
    if 0 < on_numpy < report["operators"][operator]:
        return f"NumPy for {on_numpy}"
    return "NumPy" if on_numpy else "compiled code"


def _print_ports(ports: Mapping[str, Any], terminal: Terminal) -> None:
    rows = [
        [side, name, *_form(members[0]), members[0]["index"] if len(members) == 1 else ""]
        for side in ("input", "output")
        for name, members in families(ports[f"{side}s"], itemgetter("name"), _form)
    ]
    terminal.table(["", "Name", "Type", "Shape", "Quantisation", "Index"], rows, 5)
    terminal.line()


def _form(tensor: Mapping[str, Any]) -> tuple[str, str, str]:
    return tensor["dtype"], _shape(tensor), _quantization(tensor)


def _shape(tensor: Mapping[str, Any]) -> str:
    return (
        f"{tensor['shape']} of {tensor['shape_signature']}" if -1 in tensor["shape_signature"] else str(tensor["shape"])
    )


def _quantization(tensor: Mapping[str, Any]) -> str:
    if len(tensor["scales"]) == 1:
        return f"scale {tensor['scales'][0]:.6g}, zero point {tensor['zero_points'][0]}"
    return f"{len(tensor['scales'])} scales" if tensor["scales"] else ""
