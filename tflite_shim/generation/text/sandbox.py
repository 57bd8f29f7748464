"""Renders an untrusted Jinja template in bounded time and memory. docs/limits.md states the limits.

Jinja's sandbox keeps a template from Python's internals, but not from a huge text or an endless loop. So each value
that a template uses is charged to a budget, which catches whatever grows by steps. The few operations that could grow
a value vastly in one step are estimated beforehand, and those that no chat template needs are left out.
"""

from __future__ import annotations

import contextvars
import functools
import json
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

LONGEST_SOURCE = 1 << 17
LARGEST_VALUE, VALUE_PER_INPUT = 1 << 20, 8  # In characters. The second is for each one in the messages.
LARGEST_VALUES_IN_ALL = 64
CPU_SECONDS = 2.0
_ITEM_SIZE = 16
_WIDEST_INTEGER = 128
_LONGEST_PATTERN = 256

_FILTERS = """abs capitalize count d default dictsort e escape first float format indent int items join last length list
    lower map max min reject rejectattr replace reverse safe select selectattr sort string title trim unique upper"""
_TEXT_METHODS = """capitalize casefold count endswith find format index isalnum isalpha isdigit islower isnumeric
    isspace isupper join lower lstrip partition removeprefix removesuffix replace rfind rindex rpartition rsplit rstrip
    split splitlines startswith strip title upper"""
_METHODS = {str: set(_TEXT_METHODS.split()), dict: {"get", "items", "keys", "values"}, list: {"count", "index"}}
_QUADRATIC = {"trim", "strip", "lstrip", "rstrip", "rfind", "rindex", "rpartition", "rsplit"}
_REMAINDER_TESTS = {"odd", "even", "divisibleby"}  # With a text, `%` formats.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")  # It marks text for training.


class TemplateFailure(ValueError):
    """The template is wrong, or refuses the messages."""


class _OverBudget(BaseException):
    """No handler in Jinja may catch it."""


class BoundedTemplate:
    def __init__(self, source: str) -> None:
        if len(source) > LONGEST_SOURCE:
            raise ValueError(f"The chat template has {len(source):,} characters; the limit is {LONGEST_SOURCE:,}.")
        environment = _Environment()
        try:
            tree = _Charging().visit(environment.parse(_GENERATION_TAG.sub(r"\1\2with\3", source)))
            self._template = environment.from_string(tree.set_environment(environment))
        except Exception as error:  # Python's own compiler refuses what is nested too deeply.
            raise TemplateFailure(f"The chat template is not valid: {error}") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        budget = _Budget(LARGEST_VALUE + VALUE_PER_INPUT * _size(variables))
        outer = _budget.set(budget)
        try:
            return budget.joined(self._template.generate(variables))
        except _OverBudget as excess:
            raise ValueError(f"The chat template is past a limit: {excess}.") from None
        except Exception as error:  # It can cause any.
            raise TemplateFailure(f"The chat template failed: {error}") from None
        finally:
            _budget.reset(outer)


class _Budget:
    def __init__(self, largest: int) -> None:
        self.largest, self._left = largest, LARGEST_VALUES_IN_ALL * largest
        self._deadline = time.thread_time() + CPU_SECONDS

    def charge(self, size: int) -> None:
        self.allow(size)
        self._left -= size
        if self._left < 0:
            raise _OverBudget(f"it handles more than {LARGEST_VALUES_IN_ALL * self.largest:,} characters")
        if time.thread_time() > self._deadline:
            raise _OverBudget(f"it takes more than {CPU_SECONDS:g} seconds")

    def allow(self, size: float) -> None:
        if size > self.largest:
            raise _OverBudget(f"it makes a value of more than {self.largest:,} characters")

    def joined(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            size += len(piece)
            self.allow(size)
        return "".join(kept)


_budget = contextvars.ContextVar[_Budget]("budget")


def _size(value: object) -> int:
    """About the length of the value as text, in which a part that it holds twice counts twice."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, int) and value.bit_length() > _WIDEST_INTEGER:
        raise _OverBudget(f"it makes a number of more than {_WIDEST_INTEGER} bits")
    if isinstance(value, range):
        return len(value)
    if isinstance(value, Namespace):
        value = value._Namespace__attrs
    if isinstance(value, jinja2.Undefined) or not isinstance(value, Collection):
        return 1
    budget, size = _budget.get(None), 0
    for item in (*value, *value.values()) if isinstance(value, Mapping) else value:
        size += _ITEM_SIZE + _size(item)
        if budget:
            budget.allow(size)
    return size


class _Charging(NodeTransformer):
    """Passes the value of every expression through a filter that charges for it."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        # These use no more than the top of a value, which may be the whole conversation.
        if isinstance(node, nodes.Call | nodes.Getattr | nodes.Getitem):
            node.node = _uncharged(node.node)
        elif isinstance(node, nodes.For):
            node.iter = _charged(_uncharged(node.iter), "_time")
        elif isinstance(node, nodes.Filter) and node.node and node.name in ("length", "count"):
            node.node = _uncharged(node.node)
        is_value = isinstance(node, nodes.Expr) and not isinstance(node, nodes.Slice | nodes.NSRef)
        is_bounded_by_operands = isinstance(node, nodes.Add | nodes.And | nodes.Or | nodes.CondExpr)
        if is_value and not is_bounded_by_operands and getattr(node, "ctx", "load") == "load":
            return _charged(node, "_charge")
        return node


def _charged(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _uncharged(node: Any) -> Any:
    """Only a value that exists already is free."""
    inner = node.node if isinstance(node, nodes.Filter) and node.name == "_charge" else None
    return inner if isinstance(inner, nodes.Name | nodes.Getattr) else node


@jinja2.pass_context  # Or Jinja would call it while compiling.
def _charge(_: Context, value: object) -> object:
    _budget.get().charge(_size(value))
    return value


@jinja2.pass_context
def _time(_: Context, value: object) -> object:
    _budget.get().charge(0)
    return value


def _check_growth(name: str, subject: Any, arguments: Sequence[Any]) -> None:
    """`name` is that of a filter or of a method of text."""
    if name in _QUADRATIC and any(_size(argument) > _LONGEST_PATTERN for argument in arguments):
        raise _OverBudget(f"it gives `{name}` more than {_LONGEST_PATTERN} characters to look for")
    if name in ("format", "indent", "join", "replace"):
        _budget.get().allow(_most_added(name, subject, arguments))


def _most_added(name: str, subject: Any, arguments: Sequence[Any]) -> float:
    longest = max(map(_size, arguments), default=0)
    if name == "join":
        return len(subject) * longest
    text, numbers = str(subject), [abs(argument) for argument in arguments if isinstance(argument, int)]
    if name == "replace":  # Either may be the pattern, if they are passed by name.
        return max((text.count(str(old)) * len(str(new)) for old, new in permutations(arguments[:3], 2)), default=0)
    if name == "indent":
        return (len(text.splitlines()) + 1) * max([longest, *numbers])
    widths = [*map(float, re.findall(r"\d+", text)), *(numbers if "*" in text else [])]
    return (text.count("{") + text.count("%")) * (longest + max(widths, default=0))


def _bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A filter or a test. Those that `map` and `select` call are not in the template's tree."""
    first = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        subject, others = list(args[first]) if name == "join" else args[first], args[first + 1 :]
        _check_growth(name, subject, [*others, *kwargs.values()])
        result = function(*args[:first], subject, *others, **kwargs)
        _budget.get().charge(_size(result))
        return result

    return call


def _to_json(value: object, ensure_ascii: bool = False, indent: int | str | None = None, **options: Any) -> str:
    """As in `transformers`, it does not escape HTML."""
    _budget.get().allow((indent if isinstance(indent, int) else _size(indent)) * sys.getrecursionlimit())  # One line.
    return _budget.get().joined(json.JSONEncoder(ensure_ascii=ensure_ascii, indent=indent, **options).iterencode(value))


def _refuse(message: object) -> NoReturn:
    raise TemplateFailure(message)


class _Environment(ImmutableSandboxedEnvironment):
    """With the options and the functions that templates expect of `transformers` and of litert-lm's MiniJinja."""

    intercepted_binops = frozenset(["*", "**", "%"])

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=["jinja2.ext.loopcontrols"])
        filters: dict[str, Any] = {name: self.filters[name] for name in _FILTERS.split()}
        filters |= {"tojson": _to_json, "split": str.split, "lstrip": str.lstrip, "rstrip": str.rstrip}
        tests: dict[str, Any] = {**self.tests, "startingwith": str.startswith, "endingwith": str.endswith}
        self.filters = {name: _bounded(name, function) for name, function in filters.items()}
        self.filters |= {"_charge": _charge, "_time": _time}
        self.tests = {name: _bounded("format" * (name in _REMAINDER_TESTS), test) for name, test in tests.items()}
        self.globals = {name: self.globals[name] for name in ("dict", "namespace", "range")}
        self.globals |= {
            "raise_exception": _refuse,
            "strftime_now": lambda form: time.strftime(form[:_LONGEST_PATTERN]),
        }

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Filters such as `sort` follow a path of any length for each item."""
        _budget.get().charge(_ITEM_SIZE)
        return super().getitem(obj, argument)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, Namespace | LoopContext):
            return super().is_safe_attribute(obj, attr, value)
        return any(isinstance(obj, kind) and attr in names for kind, names in _METHODS.items())

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (safe := super().wrap_str_format(value)) is None:
            return None

        def format_text(*args: Any, **kwargs: Any) -> str:
            if value.__name__ != "format" or re.search(r"\{[^{}]*:[^{}]*\{", value.__self__):
                raise TemplateFailure("`format_map` and nested fields are not supported")
            _check_growth("format", value.__self__, [*args, *kwargs.values()])
            return safe(*args, **kwargs)

        return format_text

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(text := getattr(function, "__self__", None), str):
            if function.__name__ == "join":
                args = (list(*args),)
                _check_growth("join", args[0], [text])
            else:
                _check_growth(function.__name__, text, args)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            _check_growth("format", left, [right, *right] if isinstance(right, tuple) else [right])
        elif operator == "**" and isinstance(right, int) and right > _WIDEST_INTEGER:
            raise _OverBudget(f"it makes a number of more than {_WIDEST_INTEGER} bits")
        elif operator == "*":
            for repeated, count in (left, right), (right, left):
                if isinstance(repeated, Collection) and isinstance(count, int):
                    _budget.get().allow(_size(repeated) * count)
        return super().call_binop(context, operator, left, right)
