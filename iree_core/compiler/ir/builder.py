"""Builds graphs. Every node is checked, and folded if it can be, as it is added."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from iree_core.compiler import limits
from iree_core.compiler.ir import dims, folding
from iree_core.compiler.ir.checks import Assumptions, Origin
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.inference import Checker, Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.ops.core import FromDims, ReadBack, ReadBackForCheck, Reshape
from iree_core.dtypes import I32, Array, DType


class GraphBuilder:
    def __init__(self, assumptions: Assumptions | None = None) -> None:
        self.assumptions = assumptions or Assumptions()
        self.graph = Graph()
        self.origin: Origin | None = None
        self._folder = folding.Folder()
        self._read_back: dict[Value, Array] = {}
        self._depth = 0
        self._nodes = 0

    @property
    def checker(self) -> Checker:
        return Checker(self.assumptions, self.graph.checks, self.origin)

    def input(self, tensor: TensorType) -> Value:
        self.check_size(tensor)
        self.graph.inputs.append(Value(tensor))
        return self.graph.inputs[-1]

    def add(self, op: Op, *inputs: Value | None, element: Element | None = None) -> Value:
        """Adds a node with one result, whose element type is the first operand's unless given."""
        (result,) = self.add_many(op, *inputs, elements=[element] if element else None)
        return result

    def add_many(self, op: Op, *inputs: Value | None, elements: Sequence[Element] | None = None) -> tuple[Value, ...]:
        self.count_node()
        elements = elements or [value.type.element for value in inputs if value is not None][:1]
        inference = Inference(self.assumptions, self.graph.checks, self.origin, elements)
        inferred = op.infer(inference, *(value and value.type for value in inputs))
        results = [inferred] if isinstance(inferred, TensorType) else list(inferred)
        for result in results:
            self.check_size(result)
        if (constants := self._folder.fold(op, inputs, results)) is not None:
            return tuple(map(Value, results, constants))
        if (symbolic := folding.fold_symbolic(op, inputs, results, self.checker)) is not None:
            return tuple(
                self.from_dims(np.asarray(array, object).flat, result.dtype, result.static_shape)
                for array, result in zip(symbolic, results, strict=True)
            )
        return self.append(Node(op, inputs, tuple(map(Value, results)), symbols=tuple(inference.symbols))).outputs

    def append(self, node: Node) -> Node:
        """Adds a node as it is."""
        node.origins = node.origins or ((self.origin,) if self.origin else ())
        self.graph.nodes.append(node)
        return node

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        shape = tuple(shape)
        return x if shape == x.shape else self.add(Reshape(shape), x)

    def from_dims(self, values: Iterable[Dim], dtype: DType = I32, shape: tuple[int, ...] | None = None) -> Value:
        """An integer tensor, by default a vector, that holds dims."""
        flat = tuple(value if isinstance(value, dims.Expr) else int(value) for value in values)
        array = np.array(flat, object).reshape((len(flat),) if shape is None else shape)
        if dims.is_static(*flat):
            return Value.of(np.asarray(array % 2**64, object).astype(np.uint64).astype(dtype))
        return self.append(Node(FromDims(flat), (), (Value(TensorType(dtype, array.shape), symbolic=array),))).output

    def dims_of(self, x: Value) -> list[Dim]:
        """The elements of an integer tensor, flattened. They are read back at run time if data decides them."""
        checker = self.checker
        checker.require(x.dtype.kind in "iu", "expected a tensor of integers, got {}", x.type)
        known = next((a for a in (x.constant, x.symbolic, self._read_back.get(x)) if a is not None), None)
        if known is None:
            count = checker.static(x.size)
            checker.require(count <= limits.MAX_SYMBOLIC_ELEMENTS, "{} is too large to describe a shape", x.type)
            symbols = tuple(dims.symbol("value", signed=True) for _ in range(count))
            self.append(Node(ReadBack(), (x,), (), symbols=symbols))
            known = self._read_back[x] = np.array(symbols, object)
        return list(known.reshape(-1).tolist())

    @contextlib.contextmanager
    def region(self, inputs: Sequence[Value] = (), *, extended: Graph | None = None) -> Iterator[Graph]:
        """Directs new nodes into a region of their own, or to the end of an earlier one."""
        if self._depth >= limits.MAX_NESTING:
            self.checker.reject("control flow nests deeper than {}", limits.MAX_NESTING)
        outer = self.graph, self._read_back, self._depth, self.origin
        self.graph, self._read_back = extended or Graph(list(inputs)), dict(self._read_back)
        self._depth, self.assumptions.is_conditional = self._depth + 1, True
        try:
            yield self.graph
        finally:
            self.graph, self._read_back, self._depth, self.origin = outer
            self.assumptions.is_conditional = self._depth > 0

    def kept_dim(self, scalar: Value) -> Expr:
        """Reads an integer back, even if only checks and shape functions use it."""
        symbol = dims.symbol("value", signed=True)
        self.append(Node(ReadBackForCheck(), (scalar,), (), symbols=(symbol,)))
        return symbol

    def count_node(self) -> None:
        self._nodes += 1
        if self._nodes > limits.MAX_NODES:
            self.checker.reject("the model has more than {} nodes", limits.MAX_NODES)

    def check_size(self, tensor: TensorType) -> None:
        checker = self.checker
        checker.require(tensor.rank <= limits.MAX_RANK, "{} has more than {} dimensions", tensor, limits.MAX_RANK)
        for dim in tensor.shape:
            checker.require(dims.at_most(0, dim), "{} has a negative dimension", tensor)
        # Zero extents do not count, so that no stride overflows either.
        span = dims.product(dims.estimate(dim, 1) or 1 for dim in tensor.shape)
        fits = dims.at_most(span, limits.MAX_TENSOR_ELEMENTS)
        checker.require(fits, "{} has more than {} elements", tensor, limits.MAX_TENSOR_ELEMENTS)
