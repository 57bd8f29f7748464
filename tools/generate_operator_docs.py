"""Writes docs/operators.md. Run it from the repository's root: `python -m tools.generate_operator_docs`.

The operators and their declared types come from the converter registry. Which types an operator without a declaration
takes, and where each type runs, is found by compiling an example.
"""

import json
from pathlib import Path

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.machine.target import Target
from iree_core.compiler.pipeline import compile_module
from tests.flex.examples import EXAMPLES as FLEX_EXAMPLES
from tests.flex.examples import load_answers
from tests.support.flex import example_model
from tests.support.operator_examples import Example
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry
from tflite_shim.importer.flex import MODULES
from tflite_shim.importer.registry import converters

TARGET = Path(__file__).parents[1] / "docs" / "operators.md"
NUMBERS = (
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"),
)
HEADER = """\
# Operators

tflite-shim runs all {builtins} builtin operators that LiteRT 2.4.1 registers, {customs} custom ones, and
[{flex} Flex operators](#flex-operators).
`python -m tools.generate_operator_docs` writes this page by compiling a small example of each in each type.

- **Types** are those of the operator's data input, or of the input that is named. "All numeric" is every float,
  complex and integer type of 8 bits or more, and bool. The weights of a layer may have a narrower type than its input.
  An operator that takes float32 also takes float16 and quantised tensors; unless listed, they are computed in float32.
- **Compiled** operators become generated code, views or control flow, so a module of them can be exported to C.
- **NumPy** operators are called from the same module, but need Python.

A compiled operator still runs on NumPy in rare forms, such as those in which tensor data decides an axis.
A Flex hash table of constant numbers is compiled. `Interpreter.profile()` shows where each operator of a model runs.
"""
FLEX_HEADER = """\
## Flex operators

In a file their names begin with `Flex`. [Flex models](flex.md) says where they differ from TensorFlow's.
They are listed by where they run for their usual types. Strings always need NumPy, as do bfloat16, and float64 but for
moves and plain arithmetic.

| Family | Compiled | NumPy |
| --- | --- | --- |"""
FAMILIES = {
    "twins": "movement",
    "complex_numbers": "complex numbers",
    "lists": "tensor lists",
    "optionals": "tensor lists",
    "ragged_rows": "tensor lists",
    "optimizers": "optimisers",
    "colors": "colours",
    "examples": "parsers of examples",
    "sampling": "resizes, crops and warps",
    "sparse": "sparse and ragged tensors",
    "tables": "hash tables",
}
"""Where the name of a module of converters is not the title to show."""
MEDIAPIPE = sorted(name for name, module in MODULES.items() if module == "mediapipe")


def numpy_operators(data: bytes) -> list[str]:
    """Raises CompileError if the model is refused. No machine code is needed for the answer."""
    entry = import_entry(read_model(data), Request())
    module = compile_module([entry], Target.named("x86-64-v3"), library_builder=lambda kernels, target: b"")
    origins = json.loads(module.functions[module.exports["_tflite_main"]].attributes["tfl.numpy_operators"])
    return [name for name, _, _ in origins]


def placements(name: str) -> dict[str, bool]:
    """Whether each type that the operator takes runs on NumPy."""
    declared, found = converters()[name].types, {}
    for dtype in declared or (*NUMBERS, "string"):
        try:
            found[dtype] = bool(numpy_operators(Example(name, dtype).build()[0]))
        except CompileError:
            if declared:
                raise
    return found


def describe(types: list[str]) -> str:
    if set(NUMBERS) <= set(types):
        types = ["all numeric", *(dtype for dtype in types if dtype not in NUMBERS)]
    return ", ".join(types)


def row(name: str) -> str:
    found, position = placements(name), converters()[name].typed_input
    compiled, on_numpy = ([dtype for dtype in found if found[dtype] is wanted] for wanted in (False, True))
    return f"| `{name}`{f' (input {position})' if position else ''} | {describe(compiled)} | {describe(on_numpy)} |"


def flex_rows() -> list[str]:
    answers, families = load_answers(), {}
    for code in sorted(MODULES.keys() - MEDIAPIPE):
        name, module = code.removeprefix("Flex"), MODULES[code]
        if (key := f"{name}-0") in FLEX_EXAMPLES:
            on_numpy = code in numpy_operators(example_model(FLEX_EXAMPLES[key], answers[key])[0])
        else:
            on_numpy = module in ("checkpoints", "tables")
        families.setdefault(FAMILIES.get(module, module).capitalize(), ([], []))[on_numpy].append(f"`{name}`")
    return [f"| {title} | {' | '.join(map(', '.join, places))} |" for title, places in sorted(families.items())]


def generate() -> str:
    builtins, customs = (
        sorted(name for name, converter in converters().items() if converter.is_custom is wanted)
        for wanted in (False, True)
    )
    lines = [
        HEADER.format(builtins=len(builtins), customs=len(customs) + len(MEDIAPIPE), flex=len(MODULES) - len(MEDIAPIPE))
    ]
    for title, names in (("Builtin operators", builtins), ("Custom operators", customs)):
        lines += [f"## {title}", "", "| Operator | Compiled types | NumPy types |", "| --- | --- | --- |"]
        lines += [*map(row, names), ""]
    lines[-1:] = [*(f"| `{name}` | float32 |  |" for name in MEDIAPIPE), ""]
    return "\n".join([*lines, FLEX_HEADER, *flex_rows(), ""])


if __name__ == "__main__":
    TARGET.write_text(generate())
