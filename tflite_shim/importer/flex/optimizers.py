"""The optimisers' updates. A rule takes the variables and the other inputs in order, and gives the new variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree_core.dtypes import RESOURCE
from iree_core.tuples import NamedTuple
from tflite_shim.importer.flex.indexing import scatter_into
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.variables import assign, read
from tflite_shim.importer.notation import Tensor, where

_New = Sequence[Tensor]


def _toward(average: Tensor, latest: Tensor, decay: Tensor) -> Tensor:
    return average + (latest - average) * (1 - decay)


def _gradient_descent(op: FlexOp, x: Tensor, rate: Tensor, gradient: Tensor) -> _New:
    return [x - rate * gradient]


def _momentum(op: FlexOp, x: Tensor, velocity: Tensor, rate: Tensor, gradient: Tensor, momentum: Tensor) -> _New:
    velocity = velocity * momentum + gradient
    return x - rate * (gradient + velocity * momentum if op.flag("use_nesterov") else velocity), velocity


def _keras_momentum(op: FlexOp, x: Tensor, velocity: Tensor, rate: Tensor, gradient: Tensor, momentum: Tensor) -> _New:
    velocity = velocity * momentum - gradient * rate
    return x + (velocity * momentum - gradient * rate if op.flag("use_nesterov") else velocity), velocity


def _adam(op: FlexOp, x: Tensor, mean: Tensor, square: Tensor, *rest: Tensor) -> _New:
    *peaks, power1, power2, rate, beta1, beta2, epsilon, gradient = rest
    mean, square = _toward(mean, gradient, beta1), _toward(square, gradient * gradient, beta2)
    peaks = [peak.at_least(square) for peak in peaks]  # Only AMSGrad keeps one.
    direction = gradient * (1 - beta1) + beta1 * mean if op.flag("use_nesterov") else mean
    step = direction * (rate * (1 - power2).sqrt() / (1 - power1))
    return x - step / ((peaks[0] if peaks else square).sqrt() + epsilon), mean, square, *peaks


def _adamax(op: FlexOp, x: Tensor, mean: Tensor, peak: Tensor, *rest: Tensor) -> _New:
    power1, rate, beta1, beta2, epsilon, gradient = rest
    mean, peak = _toward(mean, gradient, beta1), (beta2 * peak).at_least(abs(gradient))
    return x - rate / (1 - power1) * (mean / (peak + epsilon)), mean, peak


def _adagrad(op: FlexOp, x: Tensor, total: Tensor, rate: Tensor, *rest: Tensor) -> _New:
    *epsilons, gradient = rest
    total = total + gradient * gradient if op.flag("update_slots", True) else total
    return x - gradient * rate / sum(epsilons, total.sqrt()), total


def _adadelta(op: FlexOp, x: Tensor, square: Tensor, square_of_steps: Tensor, *rest: Tensor) -> _New:
    rate, decay, epsilon, gradient = rest
    square = _toward(square, gradient * gradient, decay)
    step = (square_of_steps + epsilon).sqrt() / (square + epsilon).sqrt() * gradient
    return x - step * rate, square, _toward(square_of_steps, step * step, decay)


def _rms_prop(op: FlexOp, x: Tensor, *rest: Tensor) -> _New:
    *means, square, velocity, rate, decay, momentum, epsilon, gradient = rest
    means, square = [_toward(mean, gradient, decay) for mean in means], _toward(square, gradient * gradient, decay)
    variance = square - means[0] * means[0] if means else square  # Only the centred form keeps a mean.
    velocity = velocity * momentum + gradient * rate / (variance + epsilon).sqrt()
    return x - velocity, *means, square, velocity


def _ftrl(op: FlexOp, x: Tensor, total: Tensor, linear: Tensor, gradient: Tensor, *rest: Tensor) -> _New:
    rate, l1, l2, *shrinkages, power = rest
    new_total = total + gradient * gradient
    old_root, root = (each.binary("pow", -power) for each in (total, new_total))
    gradient = sum((2 * shrinkage * x for shrinkage in shrinkages), gradient)
    gain = rate if op.flag("multiply_linear_by_lr") else rate.like(1)
    linear = linear + gradient * gain - (root - old_root) * (gain / rate) * x
    excess = l1 * gain * linear.unary("sign") - linear
    return where(abs(linear) > l1 * gain, excess / (root * (gain / rate) + 2 * l2 * gain), 0), new_total, linear


class _Rule(NamedTuple):
    update: Callable[..., _New]
    inputs: str  # A letter for each: a variable, a scalar, the gradient, and the indices that a sparse form takes.


_RULES = {
    "Adadelta": _Rule(_adadelta, "vvvsssgi"),
    "Adagrad": _Rule(_adagrad, "vvsgi"),
    "AdagradV2": _Rule(_adagrad, "vvssgi"),
    "Adam": _Rule(_adam, "vvvssssssg"),
    "AdamWithAmsgrad": _Rule(_adam, "vvvvssssssg"),
    "AdaMax": _Rule(_adamax, "vvvsssssg"),
    "CenteredRMSProp": _Rule(_rms_prop, "vvvvssssgi"),
    "Ftrl": _Rule(_ftrl, "vvvgissss"),
    "FtrlV2": _Rule(_ftrl, "vvvgisssss"),
    "GradientDescent": _Rule(_gradient_descent, "vsg"),
    "KerasMomentum": _Rule(_keras_momentum, "vvsgis"),
    "Momentum": _Rule(_momentum, "vvsgis"),
    "RMSProp": _Rule(_rms_prop, "vvvssssgi"),
}
_ROLES = {"v": "resource", "s": "float:0", "g": "float", "i": "index:1"}


def apply_densely(op: FlexOp, *operands: Tensor) -> _New:
    rule = _RULES[op.name.removeprefix("ResourceApply")]
    handles = [operand for operand in operands if operand.dtype == RESOURCE]
    variables = [read(op, handle) for handle in handles]
    for handle, value in zip(handles, _updated(op, rule, variables, operands[len(handles) :]), strict=True):
        assign(op, handle, value)
    return ()


def apply_to_rows(op: FlexOp, *operands: Tensor) -> _New:
    """Keras sums the gradients of a row before, so no row occurs twice. TensorFlow would apply each in turn."""
    rule = _RULES[op.name.removeprefix("ResourceSparseApply")]
    count, position = rule.inputs.count("v"), rule.inputs.index("i")
    handles, rows, others = operands[:count], operands[position], [*operands[count:position], *operands[position + 1 :]]
    variables = [read(op, handle) for handle in handles]
    op.on_numpy("grouping.require_distinct", [rows], effects=True)
    updated = _updated(op, rule, [variable.take(rows) for variable in variables], others)
    for handle, variable, new_rows in zip(handles, variables, updated, strict=True):
        assign(op, handle, scatter_into(op, "Update", variable, rows, new_rows))
    return ()


def _updated(op: FlexOp, rule: _Rule, variables: Sequence[Tensor], others: Sequence[Tensor]) -> _New:
    position = rule.inputs.index("g") - len(variables)
    *variables, gradient = op.alike(*variables, others[position])
    return rule.update(op, *variables, *others[:position], gradient, *others[position + 1 :])


for _name, (_, _inputs) in _RULES.items():
    converts(f"ResourceApply{_name}", " ".join(_ROLES[letter] for letter in _inputs if letter != "i"))(apply_densely)
    if "i" in _inputs:
        converts(f"ResourceSparseApply{_name}", " ".join(_ROLES[letter] for letter in _inputs))(apply_to_rows)
