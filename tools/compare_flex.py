"""Varies the examples of Flex operators, and lists where we differ from TensorFlow: `python -m tools.compare_flex`.

Each example gets other types, edge values, empty axes, operands given at run time, and other values of each attribute
in TensorFlow's definition. What it finds belongs in tests/flex/examples.py. It needs TensorFlow and `fork`.
"""

import argparse
import multiprocessing
import re
import resource
import signal
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from iree_core.compiler.registry import load_package
from tests.flex.examples import EXAMPLES, Answer, Example, Fixed, Items, Table, Variable, load_answers
from tests.support.flex import assert_close, compiled, example_model
from tflite_shim.importer import flex
from tools.record_flex_answers import answer_to, op_def_registry, tf

TYPES = list(map(np.dtype, "efdbhiqBHIQFD?O"))
FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 1.0, 2.5]
STRINGS = [
    b"",
    b" ",
    b"a",
    b"a b ",
    b",",
    b"\xff\xc3",
    "é\u2003ǅ".encode(),
    b"\0",
    b"-0",
    b"+7",
    b"0x1F",
    b"1e99",
    b"=",
]
ATTRIBUTE_VALUES: dict[str, list] = {
    "bool": [False, True],
    "float": [0.0, -0.5, 0.3, 1.0, 2.0],
    "int": [-2, -1, 0, 1, 2, 3, 7],
    "string": ["", "-", "ab", "IGNORE", "ERROR"],
    "type": TYPES,
}
ADDRESS_SPACE, SECONDS = 12 << 30, 10

Variation = tuple[str, Example]


def arrays_of(given: Any) -> list[np.ndarray]:
    if isinstance(given, np.ndarray):
        return [given]
    return (
        [array for part in given for array in arrays_of(part)] if isinstance(given, tuple | list) else [np.array(given)]
    )


def mapped(example: Example, change: Callable[[int, np.ndarray], Any]) -> Example:
    """With `change(number, array)` in place of each array among its inputs."""
    numbers = iter(range(len(arrays_of(example.inputs))))

    def rebuilt(given: Any) -> Any:
        if isinstance(given, Fixed | Items | Table | Variable):
            return type(given)(*map(rebuilt, given))
        return (
            tuple(map(rebuilt, given)) if type(given) is tuple else np.asarray(change(next(numbers), np.array(given)))
        )

    return example._replace(inputs=list(map(rebuilt, example.inputs)))


def other_types(example: Example) -> Iterator[Variation]:
    def cast(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if dtype.hasobject:
            return np.vectorize(lambda item: str(item).encode()[:3], "O")(array)
        return np.asarray(array.real * 5 if array.dtype.kind in "fc" and dtype.kind in "iu" else array).astype(dtype)

    for old in {array.dtype: 0 for array in arrays_of(example.inputs) if not array.dtype.hasobject}:
        for new in (dtype for dtype in TYPES if dtype != old):
            varied = mapped(
                example, lambda _, array, old=old, new=new: cast(array, new) if array.dtype == old else array
            )
            types = {
                key: new for key, value in example.attributes.items() if isinstance(value, np.dtype) and value == old
            }
            yield f"{old} as {new}", varied._replace(attributes=example.attributes | types)


def other_values(example: Example, rng: np.random.Generator) -> Iterator[Variation]:
    def with_edges(array: np.ndarray, edges: list) -> np.ndarray:
        drawn = np.array(edges, object if array.dtype.hasobject else None)[rng.integers(len(edges), size=array.shape)]
        is_edge = rng.random(array.shape) < max(0.3, 1.5 / max(array.size, 1))
        return np.where(is_edge, np.array(drawn, object if array.dtype.hasobject else None).astype(array.dtype), array)

    arrays = arrays_of(example.inputs)
    for chosen, array in enumerate(arrays):
        match array.dtype.kind:
            case "f" | "c":
                edges = [[np.nan], [np.inf, -np.inf], [0.0, -0.0], [-1.0, 1.0, 2.5]]
            case "O":
                edges = [STRINGS] * 6 + [[b""]]
            case _:
                edges = [[0], [1], [-1], [-3, -2], [2, 3], [9]]
        changed = [with_edges(array, each) for each in edges] + [np.flip(array)] * (array.size > 1)
        for new in changed:
            yield f"values {chosen}", mapped(example, lambda n, old, new=new, at=chosen: new if n == at else old)
    for _ in range(3 * any(array.dtype.kind == "f" for array in arrays)):
        yield "values", mapped(example, lambda _, old: with_edges(old, FLOATS) if old.dtype.kind == "f" else old)


def other_shapes(example: Example) -> Iterator[Variation]:
    arrays = arrays_of(example.inputs)
    for extent in {extent: 0 for array in arrays for extent in array.shape}:
        for new in (0, 1):
            cut = mapped(
                example, lambda _, a, old=extent, new=new: a[(*(slice(new if n == old else n) for n in a.shape), ...)]
            )
            yield f"extent {extent} as {new}", cut
    changes = {"empty": lambda a: a[:0], "one row": lambda a: a[:1], "fewer axes": lambda a: a[0, ...]}
    for chosen, array in enumerate(arrays):
        for name, change in [*(changes.items() if array.ndim and len(array) else ()), ("more axes", lambda a: a[None])]:
            yield (
                f"{name} {chosen}",
                mapped(example, lambda n, a, at=chosen, change=change: change(a) if n == at else a),
            )


def other_attributes(example: Example) -> Iterator[Variation]:
    for attribute in op_def_registry.get(example.name).attr:
        values = ATTRIBUTE_VALUES.get(attribute.type, []) * (attribute.name not in ("N", "seed", "seed2"))
        if attribute.type == "list(int)":
            given = example.attributes.get(attribute.name, [])
            values = [[], *([*given[:at], n, *given[at + 1 :]] for at in range(len(given)) for n in (1, 2, 4))]
        for value in [each.decode() for each in attribute.allowed_values.list.s] or values:
            yield f"{attribute.name}={value}", example._replace(attributes=example.attributes | {attribute.name: value})


def variations(key: str, seed: int) -> list[Variation]:
    example, rng = EXAMPLES[key], np.random.default_rng([seed, zlib.crc32(key.encode())])
    found = [*other_types(example), *other_values(example, rng), *other_shapes(example), *other_attributes(example)]
    fed = [
        (
            f"{name}, fed",
            varied._replace(inputs=[np.array(x.value) if isinstance(x, Fixed) else x for x in varied.inputs]),
        )
        for name, varied in [("plain", example), *found]
        if any(isinstance(x, Fixed) for x in varied.inputs) and not name.count(" as ")
    ]
    return [("plain", example), *found, *fed]


def difference(example: Example, usual: Answer, how: str) -> str:
    try:
        answer, refusal = answer_to(example), ""
    except tf.errors.InvalidArgumentError as error:
        answer, refusal = Answer(usual.outputs, None), re.sub(r"\{\{.*?\}\}", "", error.message)
        if re.search("attr|expected to be a|OpKernel|XLA", refusal):  # No file holds such a node.
            return ""
    except (tf.errors.OpError, TypeError, ValueError):
        return ""
    data, feeds = example_model(example, answer)
    try:
        outputs = compiled(data, feeds, how).run(feeds)
    except RuntimeError as error:
        return "" if refusal else f"REFUSED {error}"
    except Exception as error:
        return f"CRASHED {error!r}"
    if refusal:
        return f"ACCEPTED {refusal}"
    # The order of a sum decides whether infinities give an infinity or a NaN.
    has_infinities = any(np.isinf(each).any() for each in arrays_of(example.inputs) if each.dtype.kind in "fc")
    for number, (actual, expected) in enumerate(zip(outputs, answer.outputs, strict=True)):
        if has_infinities and actual.dtype.kind in "fc" and actual.shape == expected.shape:
            actual = np.where(np.isfinite(actual) | np.isfinite(expected), actual, expected)
        try:
            assert_close(*[expected if number in example.unspecified else actual, expected])
        except AssertionError:
            return f"WRONG output {number} is {_shown(actual)}, not {_shown(expected)}"
    return ""


def _shown(array: np.ndarray) -> str:
    items = array.ravel()[:12]
    return f"{list(array.shape)} {items.tolist() if array.dtype.hasobject else np.array2string(items, precision=4)}"


def compare(key: str, varied: list[Variation], usual: Answer, how: str, position: Any) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    while position.value < len(varied):
        name, example = varied[position.value]
        position.value += 1
        signal.alarm(SECONDS)
        if found := difference(example, usual, how):
            inputs = "; ".join(map(_shown, arrays_of(example.inputs)))
            print(key, name, " ".join(found.split())[:300], " ".join(inputs.split()), sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=".*", help="of the examples' keys, such as Segment.*-0")
    parser.add_argument("--how", choices=["reference", "static", "symbolic"], default="reference")
    parser.add_argument("--one-in", type=int, default=1, help="only a sample of the variations")
    parser.add_argument("--seed", type=int, default=0)
    options, answers, context = parser.parse_args(), load_answers(), multiprocessing.get_context("fork")
    np.seterr(all="ignore")
    load_package(flex.__name__)
    for key in filter(re.compile(options.pattern).fullmatch, EXAMPLES):
        varied, position = variations(key, options.seed), context.Value("i", 0, lock=False)
        varied = varied[(zlib.crc32(key.encode()) + options.seed) % options.one_in :: options.one_in]
        while position.value < len(varied):  # Some bad calls end TensorFlow's process.
            child = context.Process(target=compare, args=(key, varied, answers[key], options.how, position))
            child.start()
            child.join()
            if child.exitcode:
                print(key, varied[position.value - 1][0], f"ENDED with status {child.exitcode}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
