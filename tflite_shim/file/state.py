"""Which tensors keep what an operator writes into them from one invoke to the next."""

from __future__ import annotations

from tflite_shim.file.records import Subgraph

BASIC_LSTM_STATES = (1, 4)
"""The positions of the inputs that a basic LSTM overwrites, whether or not they are variables."""


def variable_tensors(subgraph: Subgraph) -> list[int]:
    """Those that do not live in an input."""
    inputs = set(subgraph.inputs)
    return [index for index, tensor in enumerate(subgraph.tensors) if tensor.is_variable and index not in inputs]


def resizable_tensors(subgraph: Subgraph) -> list[int]:
    return [*subgraph.inputs, *variable_tensors(subgraph)]


def state_tensors(subgraph: Subgraph) -> set[int]:
    cells = (each for each in subgraph.operators if each.name == "LSTM" and not each.is_custom)
    overwritten = {
        index
        for cell in cells
        for position, index in enumerate(cell.inputs)
        if cell.options.kernel_type == "BASIC" and position in BASIC_LSTM_STATES and index >= 0
    }
    computed = {index for operator in subgraph.operators for index in operator.outputs}
    constants = {index for index in overwritten if subgraph.tensors[index].data is not None} - set(subgraph.inputs)
    variables = {index for index, tensor in enumerate(subgraph.tensors) if tensor.is_variable}
    return variables | (overwritten - computed - constants)
