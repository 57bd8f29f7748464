"""Stores TensorFlow's answers to the examples of Flex operators: `python -m tools.record_flex_answers`.

Run it from the repository's root after changing tests/flex/examples.py. It needs TensorFlow and google-crc32c.
"""

import functools
import inspect
import os

import numpy as np

from iree_core.vmla.checkpoints.files import save_bundle, save_slices
from tests.flex.examples import ANSWERS, CHECKPOINTED, CHECKPOINTS, EXAMPLES, Example, Fixed, Items, Table, Variable

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
import tensorflow as tf

KEYWORDS = {"squeeze_dims": "axis"}  # Where Python has another name for an attribute.


def outputs_of(example: Example) -> list:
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

    function = getattr(tf.raw_ops, example.name)
    names = list(inspect.signature(function).parameters)
    attributes = {KEYWORDS.get(name, name): value for name, value in example.attributes.items() if name != "N"}
    arguments = dict(zip(names, map(operand, example.inputs), strict=False))
    call = functools.partial(function, **arguments, **attributes)
    if _lacks_cpu_kernel(example):
        call = tf.function(lambda eager=call: eager(), jit_compile=True, autograph=False)
    results = [result for result in tf.nest.flatten(call()) if result is not None]
    for number in range(example.lists):
        dtype = tf.string if _holds_strings(example) else tf.float32
        results[number] = tf.raw_ops.TensorListStack(
            input_handle=results[number], element_shape=-1, element_dtype=dtype
        )
    return [
        np.asarray(result.numpy(), object if result.dtype == tf.string else None)
        for result in results + [read() for read in afterwards]
    ]


def _lacks_cpu_kernel(example: Example) -> bool:
    """XLA then gives the answer."""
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
    stored, problems = {}, []
    for key, example in EXAMPLES.items():
        try:
            outputs = outputs_of(example)
        except (tf.errors.OpError, TypeError, ValueError) as error:
            problems += [f"{key}: {error}"] * (example.refused is None)
            continue
        problems += [f"{key} is not refused"] * (example.refused is not None)
        for number, output in enumerate(outputs):
            output = np.zeros_like(output) if number in example.unspecified else output
            stored[f"{key}/{number}"] = np.vectorize(bytes.hex, "U")(output) if output.dtype == object else output
    np.savez_compressed(ANSWERS, **stored)
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
