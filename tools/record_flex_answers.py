"""Stores TensorFlow's answers to the examples of Flex operators: `python -m tools.record_flex_answers`.

Run it from the repository's root after changing tests/flex/examples.py. It needs TensorFlow and google-crc32c.
"""

import contextlib
import functools
import inspect
import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from iree_core.vmla.checkpoints.files import save_bundle, save_slices
from tests.flex.examples import (
    ANSWERS,
    CHECKPOINTED,
    CHECKPOINTS,
    EXAMPLES,
    Answer,
    Example,
    Fixed,
    Items,
    Table,
    Variable,
)

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks, op_def_library, op_def_registry

tf.get_logger().setLevel("ERROR")
KEYWORDS = {"squeeze_dims": "axis"}  # Where Python has another name for an attribute.


def answer_to(example: Example) -> Answer:
    afterwards = []

    def operand(given):
        match given:
            case Fixed(value):
                return tf.constant(value)
            case Items(rows):
                return tf.raw_ops.TensorListFromTensor(tensor=rows, element_shape=-1)
            case Table(keys, values):
                types = {"key_dtype": tf.constant(keys).dtype, "value_dtype": tf.constant(values).dtype}
                table = tf.raw_ops.AnonymousMutableHashTable(**types)
                tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys, values=values)
                afterwards.append(lambda: tf.raw_ops.LookupTableSizeV2(table_handle=table))
                return table
            case Variable(value):
                afterwards.append((variable := tf.Variable(value)).read_value)
                return variable.handle
        return list(map(operand, given)) if type(given) is tuple else tf.constant(given)

    if "seed" in example.attributes:
        context.context().clear_kernel_cache()  # A kernel keeps its generator.
    function = getattr(tf.raw_ops, example.name, None) or getattr(gen_xla_ops, example.name)
    names = list(inspect.signature(function).parameters)
    attributes = {KEYWORDS.get(name, name): value for name, value in example.attributes.items() if name != "N"}
    attributes |= {name: _with_open_extents(value) for name, value in attributes.items() if name == "dense_shapes"}
    arguments = dict(zip(names, map(operand, example.inputs), strict=False))
    call = functools.partial(function, **arguments, **attributes)
    if _lacks_cpu_kernel(example):
        call = tf.function(lambda eager=call: eager(), jit_compile=True, autograph=False)
    with _noting(example.name) as node:
        results = [result for result in tf.nest.flatten(call()) if result is not None]
    for number in range(example.lists):
        dtype = tf.string if _holds_strings(example) else tf.float32
        results[number] = tf.raw_ops.TensorListStack(
            input_handle=results[number], element_shape=-1, element_dtype=dtype
        )
    results += [read() for read in afterwards]
    outputs = [np.asarray(result.numpy(), object if result.dtype == tf.string else None) for result in results]
    return Answer(outputs, node.SerializeToString(deterministic=True))


@contextlib.contextmanager
def _noting(name: str) -> Iterator[tf.compat.v1.NodeDef]:
    """Gives the node as the converter would store it, with every attribute that the operator has."""
    node, kinds = tf.compat.v1.NodeDef(op=name), {each.name: each for each in op_def_registry.get(name).attr}

    def note(called: str, inputs: object, attributes: tuple, *details: object, **keywords: object) -> None:
        for key, value in (
            zip(attributes[::2], attributes[1::2], strict=True) if tf.compat.as_str(called) == name else ()
        ):
            if "shape" in kinds[key].type and isinstance(value, list | tuple):
                value = _with_open_extents(value)
            if value is not None and not isinstance(value, tf.compat.v1.AttrValue):
                value = op_def_library.value_to_attr_value(value, kinds[key].type, key)
            node.attr[key].CopyFrom(kinds[key].default_value if value is None else value)

    op_callbacks.add_op_callback(note)
    try:
        yield node
    finally:
        op_callbacks.remove_op_callback(note)


def _with_open_extents(shapes: Any) -> Any:
    return (
        list(map(_with_open_extents, shapes)) if isinstance(shapes, list | tuple) else None if shapes == -1 else shapes
    )


def _lacks_cpu_kernel(example: Example) -> bool:
    """XLA then gives the answer."""
    if example.name.startswith("Xla"):
        return True
    is_dilated = max(example.attributes.get("dilations", [1])) > 1
    is_first = example.attributes.get("data_format") == "NCHW"
    return (is_dilated or is_first) and any(word in example.name for word in ("Conv", "Pool", "Depth"))


def _holds_strings(example: Example) -> bool:
    return any(isinstance(given, Items) and given.rows.dtype == object for given in example.flat_inputs)


def record_checkpoints() -> None:
    """TensorFlow writes one in each format. Ours are kept too, once it has read them."""
    names, tensors = list(CHECKPOINTED), list(CHECKPOINTED.values())
    types, whole = [tf.constant(tensor).dtype for tensor in tensors], [""] * len(names)
    theirs, ours = (os.fsencode(CHECKPOINTS / name) for name in ("tensorflow", "ours"))
    CHECKPOINTS.mkdir(exist_ok=True)
    tf.raw_ops.Save(filename=theirs + b".ckpt", tensor_names=names, data=tensors)
    tf.raw_ops.SaveV2(prefix=theirs, tensor_names=names, shape_and_slices=whole, tensors=tensors)
    save_slices(ours + b".ckpt", CHECKPOINTED)
    save_bundle(ours, CHECKPOINTED)
    bundled = tf.raw_ops.RestoreV2(prefix=ours, tensor_names=names, shape_and_slices=whole, dtypes=types)
    for name, dtype, read in zip(names, types, bundled, strict=True):
        np.testing.assert_array_equal(read, CHECKPOINTED[name])
        read = tf.raw_ops.Restore(file_pattern=ours + b".ckpt", tensor_name=name, dt=dtype)
        np.testing.assert_array_equal(read, CHECKPOINTED[name])


def main() -> None:
    record_checkpoints()
    stored, nodes, problems = {}, {}, []
    for key, example in EXAMPLES.items():
        try:
            outputs, node = answer_to(example)
        except (tf.errors.OpError, TypeError, ValueError) as error:
            problems += [f"{key}: {error}"] * (example.refused is None)
            continue
        problems += [f"{key} is not refused"] * (example.refused is not None)
        nodes[key] = node.hex()
        for number, output in enumerate(outputs):
            output = np.zeros_like(output) if number in example.unspecified else output
            stored[f"{key}/{number}"] = np.vectorize(bytes.hex, "U")(output) if output.dtype == object else output
    np.savez_compressed(ANSWERS, nodes=json.dumps(nodes).encode(), **stored)
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
