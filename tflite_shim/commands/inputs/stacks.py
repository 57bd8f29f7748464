"""Arrays that hold many samples along their first axis."""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Mapping

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.runtime.details import Details


def stacked_inputs(arrays: Mapping[int, Array], ports: Ports, *, split_batches: bool) -> list[int]:
    """The positions of the arrays that have an item for each sample. The others must fit their inputs as they are.

    Unless `split_batches`, an array that is a plain batch of its input is no stack.
    """
    misfits = {
        position: array for position, array in arrays.items() if array.size != ports.inputs[position]["shape"].prod()
    }
    if len({array.shape[:1] for array in misfits.values()}) != 1:
        return []
    pairs = [(array, ports.inputs[position]) for position, array in misfits.items()]
    if not split_batches and all(array.ndim == len(details["shape"]) for array, details in pairs):
        return []
    is_stack = any(array.ndim > 1 and len(array) for array, _ in pairs) and all(_has_samples(*pair) for pair in pairs)
    return list(misfits) if is_stack else []


def stack_items(stack: Array, details: Details) -> Iterator[Array]:
    shape = details["shape"].tolist()
    fits = _long_axes(stack.shape[1:]) == _long_axes(shape)
    item_shape = (shape[1:] if shape[:1] == [1] else shape) if fits else stack.shape[1:]
    # The pages of a mapped file would count as memory, so one that is mapped whole is read instead.
    if (
        isinstance(stack, np.memmap)
        and isinstance(stack.base, mmap.mmap)
        and stack.flags.c_contiguous
        and stack.mode == "r"
    ):
        with open(str(stack.filename), "rb") as stream:
            stream.seek(stack.offset)
            size = stack.nbytes // len(stack)
            yield from (np.frombuffer(stream.read(size), stack.dtype).reshape(item_shape) for _ in range(len(stack)))
    else:
        yield from (np.asarray(item).reshape(item_shape) for item in stack)


def _has_samples(array: Array, details: Details) -> bool:
    shape, signature = details["shape"].tolist(), details["shape_signature"].tolist()
    if array.ndim == len(shape) and shape[:1] == [1]:
        return len(array) > 1
    if array.ndim == len(shape) + 1 and all(
        want in (-1, got) for want, got in zip(signature, array.shape[1:], strict=False)
    ):
        return True
    return array.ndim > 0 and -1 not in signature[1:] and _long_axes(array.shape[1:]) == _long_axes(shape)


def _long_axes(shape: tuple[int, ...] | list[int]) -> list[int]:
    return [extent for extent in shape if extent != 1]
