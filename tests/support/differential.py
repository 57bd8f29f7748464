"""Holds a model against LiteRT, on vmla and on generated code."""

import numpy as np
from ai_edge_litert.interpreter import InterpreterWithCustomOps, OpResolverType
from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

from iree_core.hal.cpu import host_architecture
from tests.support.modules import Compiled
from tests.support.systems import LINUX
from tflite_shim.file.reader import read_model
from tflite_shim.file.state import resizable_tensors
from tflite_shim.importer.entry import Request

BUILTIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
# Our integers are those of LiteRT's build for Linux on x86-64. Its other builds round some of them otherwise.
ORACLE_STEPS = 0 if LINUX and host_architecture() == "x86_64" else 2


class LiteRT:
    def __init__(self, data, resolver="AUTO"):
        self.interpreter = InterpreterWithCustomOps(
            [GenAIOpsRegisterer], model_content=data, experimental_op_resolver_type=OpResolverType[resolver]
        )

    def run(self, feeds):
        it = self.interpreter
        for details, feed in zip(it.get_input_details(), feeds, strict=True):
            it.resize_tensor_input(details["index"], np.shape(feed))
        it.allocate_tensors()
        for details, feed in zip(it.get_input_details(), feeds, strict=True):
            is_alike = np.asarray(feed).dtype == details["dtype"]  # On Windows it knows one of NumPy's two int32s.
            it.set_tensor(details["index"], np.asarray(feed).view(details["dtype"]) if is_alike else feed)
        it.invoke()
        return [
            np.empty(d["shape"], d["dtype"]) if 0 in d["shape"] else np.asarray(it.get_tensor(d["index"]))
            for d in it.get_output_details()
        ]


def check(
    data,
    feeds,
    *more_feeds,
    compiled=True,
    steps=0,
    rtol=1e-5,
    atol=1e-5,
    reference_oracle="BUILTIN_REF",
    oracle="AUTO",
    target=None,
):
    """Runs each set of feeds in turn, keeping state, and gives the `Compiled` model for further assertions.

    Dims that differ between the sets are symbolic, and one module must serve them all. On vmla, integers must equal
    `reference_oracle`'s. Generated code must equal `oracle` on quantised outputs, or be `steps` away if the caller
    gives a reason. `compiled` is whether every operator must have generated code. An oracle of None skips that half;
    "vmla" compares with ours.
    """
    rounds = [feeds, *more_feeds]
    request = _request(data, rounds)
    if reference_oracle is not None:
        ours, theirs = Compiled(data, request, reference=True), LiteRT(data, reference_oracle)
        allowed = _on_quantized_outputs(ours, ORACLE_STEPS)
        for values in rounds:
            assert_outputs(ours.run(values), theirs.run(values), allowed, rtol=rtol, atol=atol, label="vmla")
    if oracle is None:
        return ours
    ours = Compiled(data, request, target=target)
    theirs = Compiled(data, request, reference=True) if oracle == "vmla" else LiteRT(data, oracle)
    assert not (compiled and ours.numpy_operators), f"{ours.numpy_operators} fell back to NumPy"
    allowed = _on_quantized_outputs(ours, steps if oracle == "vmla" else max(steps, ORACLE_STEPS))
    for values in rounds:
        assert_outputs(ours.run(values), theirs.run(values), allowed, rtol=rtol, atol=atol, label="compiled")
    return ours


def assert_outputs(actual, expected, steps=None, *, rtol=1e-5, atol=1e-5, label=""):
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        where = f"{label} output {position}"
        assert got.shape == want.shape, f"{where}: shape {got.shape}, expected {want.shape}"
        if got.dtype.kind == "O":
            assert got.tolist() == want.tolist(), where
            continue
        assert got.dtype == want.dtype, f"{where}: {got.dtype}, expected {want.dtype}"
        if got.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=where)
        elif steps and steps[position]:
            np.testing.assert_allclose(got.astype(np.int64), want, rtol=0, atol=steps[position], err_msg=where)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where)


def _on_quantized_outputs(model, steps):
    return [steps if value.type.quant else 0 for value in model.entry.graph.outputs]


def _request(data, rounds):
    subgraph = read_model(data).subgraphs[0]
    stored = [subgraph.tensors[index].shape for index in resizable_tensors(subgraph)]
    seen = [[np.shape(feed) for feed in feeds] for feeds in zip(*rounds, strict=True)]
    seen += [[shape] for shape in stored[len(seen) :]]
    dynamic = [[axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1] for shapes in seen]
    return Request(shapes=tuple(shapes[0] for shapes in seen), dynamic=tuple(map(tuple, dynamic)))
