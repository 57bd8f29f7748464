"""The order of the rules, and what happens to a rule that is wrong."""

import dataclasses
import importlib
import pkgutil

import pytest

from iree_core.compiler import passes, target_rules
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv
from iree_core.compiler.ops.elementwise import Unary
from iree_core.compiler.ops.fused import Chain
from iree_core.compiler.ops.movement import Transpose
from iree_core.compiler.passes import rewrite as driver
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import BrokenRule, Rule, fuse, rewrite, run_stage
from iree_core.compiler.rule_order import stages
from iree_core.dtypes import F32, I32

NEGATE = Unary("neg")


def test_each_rule_is_listed_once():
    modules = [
        importlib.import_module(f"{package.__name__}.{module.name}")
        for package in (passes, target_rules)
        for module in pkgutil.iter_modules(package.__path__)
    ]
    defined = [name for module in modules for name, value in vars(module).items() if isinstance(value, Rule)]
    graph = Graph(nodes=[Node(Conv(()), (), ())])
    target = Target.named("aarch64+fullfp16").with_half()
    assert sorted(rule.name for stage in stages(target, graph) for rule in stage) == sorted(defined)


def graph(rows=2):
    b = GraphBuilder()
    b.graph.outputs = [b.add(NEGATE, b.add(Transpose((1, 0)), b.input(TensorType(F32, (rows, 3)))))]
    return b.graph


@rewrite(Transpose)
def state_the_wrong_shape(links, node):
    between = Value(node.output.type)
    return [Node(NEGATE, node.inputs, (between,)), Node(NEGATE, (between,), node.outputs)]


@rewrite(Transpose)
def state_the_wrong_element_type(links, node):
    between = Value(dataclasses.replace(node.output.type, dtype=I32))
    return [Node(node.op, node.inputs, (between,)), Node(NEGATE, (between,), node.outputs)]


@rewrite(Transpose)
def break_a_shape_rule(links, node):
    return Replacement(node).ending_in(Transpose((0, 0)), *node.inputs)


@pytest.mark.parametrize("rows", [2, dims.symbol("rows", 2)], ids=str)
@pytest.mark.parametrize("rule", [state_the_wrong_shape, state_the_wrong_element_type, break_a_shape_rule])
def test_a_wrong_type_names_its_rule_even_outside_tests(rule, rows, monkeypatch):
    monkeypatch.setattr(driver, "verifies_graphs", False)
    with pytest.raises(BrokenRule, match=f"the rewrite rule {rule.name} went wrong"):
        run_stage(graph(rows), [rule])


@rewrite(Transpose)
def use_a_later_value(links, node):
    return Node(NEGATE, (links.graph.outputs[0],), node.outputs)


@rewrite(Transpose)
def define_the_result_twice(links, node):
    return [dataclasses.replace(node), dataclasses.replace(node)]


@rewrite(Transpose)
def forget_the_result(links, node):
    return Node(node.op, node.inputs, (Value(node.output.type),))


@rewrite(Transpose)
def hide_a_wrong_type_in_parts(links, node):
    return fuse(Chain(()), node.inputs, [Node(NEGATE, node.inputs, node.outputs)])


@pytest.mark.parametrize(
    "rule, fault",
    [
        (use_a_later_value, "before it is defined"),
        (define_the_result_twice, "a second time"),
        (forget_the_result, "before it is defined"),
        (hide_a_wrong_type_in_parts, "its shape rule gives"),
    ],
)
def test_a_broken_graph_names_the_rule_that_broke_it(rule, fault):
    with pytest.raises(BrokenRule, match=f"the rewrite rule {rule.name} went wrong.*{fault}"):
        run_stage(graph(), [rule])


@rewrite(Transpose)
def start_again(links, node):
    return dataclasses.replace(node)


def test_rules_that_never_settle_are_named():
    with pytest.raises(BrokenRule, match="start_again never settle"):
        run_stage(graph(), [start_again])


@rewrite(Unary)
def lift_negation(links, node):
    """Moves it one node towards the input in each sweep."""
    source = links.producer(node.operands[0])
    if node.op != NEGATE or source is None:
        return None
    new = Replacement(node)
    return new.ending_in(source.op, new.add(NEGATE, *source.inputs))


def test_a_rule_may_take_a_sweep_for_each_node():
    b = GraphBuilder()
    x = b.input(TensorType(F32, (3, 3)))
    for _ in range(40):
        x = b.add(Transpose((1, 0)), x)
    b.graph.outputs = [b.add(NEGATE, x)]
    run_stage(b.graph, [lift_negation])
    assert [node.op for node in b.graph.nodes] == [NEGATE, *[Transpose((1, 0))] * 40]


def test_an_operator_cannot_be_changed():
    op = Transpose((1, 0))
    with pytest.raises(dataclasses.FrozenInstanceError):
        op.permutation = (0, 1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        del op.permutation
