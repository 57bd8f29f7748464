"""The object that programs find at `Interpreter._interpreter`, where TFLite has the wrapper of its C++ interpreter."""

from __future__ import annotations

import operator
from typing import Any

from tflite_shim.api.lacking import Lacking
from tflite_shim.runtime.details import Details, operator_details
from tflite_shim.runtime.running.engine import Engine


def _use(method: str) -> Lacking:
    return Lacking(f"Use Interpreter.{method}().")


class InterpreterWrapper(Engine):
    """It has those of TFLite's methods for which the `Interpreter` has no public one."""

    AllocateTensors = _use("allocate_tensors")
    GetSignatureDefs = _use("get_signature_list")
    GetSubgraphIndexFromSignature = _use("get_signature_runner")
    GetTensor = _use("get_tensor")
    InputIndices = _use("get_input_details")
    Invoke = _use("invoke")
    ModifyGraphWithDelegate = Lacking("Leave the delegate out: models run on the CPU.")
    NumSubgraphs = _use("num_subgraphs")
    OutputIndices = _use("get_output_details")
    ResetVariableTensors = _use("reset_all_variables")
    ResizeInputTensor = _use("resize_tensor_input")
    SetNumThreads = Lacking("Pass num_threads when you create the Interpreter.")
    SetTensor = _use("set_tensor")
    TensorName = _use("get_tensor_details")
    TensorQuantization = _use("get_tensor_details")
    TensorQuantizationParameters = _use("get_tensor_details")
    TensorSize = _use("get_tensor_details")
    TensorSizeSignature = _use("get_tensor_details")
    TensorSparsityParameters = _use("get_tensor_details")
    TensorType = _use("get_tensor_details")
    interpreter = Lacking("There is no C++ interpreter. For the C API, use `tflite-shim export`.")
    tensor = _use("tensor")

    def NumNodes(self) -> int:
        return len(self.program.model.subgraphs[0].operators)

    def NodeName(self, index: int) -> Any:
        return self.operator_details(index)["op_name"]

    def NodeInputs(self, index: int) -> Any:
        return self.operator_details(index)["inputs"]

    def NodeOutputs(self, index: int) -> Any:
        return self.operator_details(index)["outputs"]

    def NumTensors(self, subgraph_index: int = 0) -> int:
        return self.tensors.count(subgraph_index)

    def operator_details(self, index: int) -> Details:
        return operator_details(self.program.model.subgraphs[0], operator.index(index))
