"""TensorFlow's lists as dense tensors, which a loop updates in place.

A list takes the cheapest of four forms that can hold what has been written to it:

- blank: nothing has been, so there is only a length;
- repeated: every item is the same few dims, such as the shapes that a training loop saves, which so stay known;
- even: the items have one shape, and are the first rows of `items`. If some may be unwritten, flags say which;
- pooled: `items` holds their elements in the order of writing, and `table` the start and the shape of each.

Items that were never written are zeros, in a shape that their reader may state. In the pool they start at 0, where a
zero stands for them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims, folding
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.inference import Checker
from iree_core.compiler.ops.indexing import DynamicUpdateSlice, Start
from iree_core.dtypes import I32, DType, dtype_name
from iree_core.tuples import NamedTuple
from tflite_shim.importer.bundles import VARIANT, Bundle, Packing
from tflite_shim.importer.notation import Tensor, concat, iota, stack, where

StatedShape: TypeAlias = "Sequence[Dim | None] | None"
"""What a model says of the items' shape. None is an unknown extent, or an unknown rank."""


@frozen
class Form:
    """What is known of a list without running. None is a dim that differs between items, rounds or branches."""

    builder: GraphBuilder
    dtype: DType  # VARIANT until a list of ragged rows gets its first.
    length: Dim | None
    declared: tuple[Dim | None, ...] | None = None  # What the model has said of the items' shape.
    limit: Dim | None = None  # The most items that it may have, if room for all is made at once.
    element: tuple[Dim | None, ...] | None = None  # The items' shape, unless the list is blank.
    repeated: tuple[Dim, ...] | None = None
    has_leftovers: bool = False  # Rows past the length need not be zeros.
    has_gaps: bool = False  # Some items may never have been written.

    @property
    def is_pooled(self) -> bool:
        return self.element is not None and None in self.element

    @property
    def is_empty(self) -> bool:
        return self.element is None and self.length == 0

    def union(self, other: Packing, horizon: int | None = None) -> Form:
        assert isinstance(other, Form)
        checker = self.builder.checker
        dtypes = [form.dtype for form in (self, other) if form.dtype != VARIANT] or [VARIANT]
        if dtypes[0] != dtypes[-1]:
            checker.fail("one list holds {} and {}", *map(dtype_name, dtypes))

        def common(a: Dim | None, b: Dim | None) -> Dim | None:
            if a is None or b is None or not _exists_before(horizon, a):
                return None
            return a if a == b or (dims.hint(alike := dims.equal(a, b)) is not None and checker.guard(alike)) else None

        written = [form for form in (self, other) if not form.is_empty]
        shapes = [form.element for form in written if form.element is not None]
        checker.require(len(set(map(len, shapes))) <= 1, "the items of a list differ in rank")
        contents = {form.repeated for form in written}
        repeated = contents.pop() if len(contents) == 1 else None
        return Form(
            self.builder,
            dtypes[0],
            self.length if self.length == other.length else None,
            self.declared if self.declared == other.declared else None,
            self.limit if self.limit == other.limit else None,
            tuple(map(common, shapes[0], shapes[-1])) if shapes else None,
            repeated if repeated is not None and _exists_before(horizon, *repeated) else None,
            self.has_leftovers or other.has_leftovers,
            self.has_gaps or other.has_gaps,
        )

    def parts(self, bundle: Value) -> list[Value]:
        assert isinstance(bundle, TensorList)
        held = bundle.in_form(self)
        return [part.value for part in ([held.count] if self.length is None else []) + held.storage]

    def joined(self, parts: Iterator[Value]) -> TensorList:
        def take() -> Tensor:
            return Tensor(self.builder, next(parts))

        count = take() if self.length is None else Tensor.of(self.builder, self.length, I32)
        stored = 0 if self.element is None or self.repeated is not None else 3 if self.is_pooled else 1 + self.has_gaps
        return TensorList(self, count, [take() for _ in range(stored)])


def _exists_before(horizon: int | None, *extents: Dim) -> bool:
    return horizon is None or all(symbol.serial < horizon for symbol in dims.symbols_of(extents))


class _Pool(NamedTuple):
    table: Tensor
    items: Tensor
    latest: Tensor  # Like a row of the table: where the next item will start, and the shape of the last one.


class TensorList(Bundle):
    """`storage` is the items of an even list and any flags, or the fields of a `_Pool`."""

    kind = "list"

    def __init__(self, form: Form, count: Tensor, storage: Sequence[Tensor] = ()) -> None:
        super().__init__(form)
        self.form, self.count, self.storage = form, count, list(storage)

    @staticmethod
    def blank(builder: GraphBuilder, dtype: DType, length: Dim) -> TensorList:
        return TensorList(Form(builder, dtype, length, has_gaps=length != 0), Tensor.of(builder, length, I32))

    @staticmethod
    def of_rows(x: Tensor) -> TensorList:
        form = Form(x.builder, x.dtype, x.shape[0], element=x.shape[1:])
        return TensorList(form, Tensor.of(x.builder, x.shape[0], I32), [x])

    @staticmethod
    def of_runs(x: Tensor, lengths: Tensor) -> TensorList:
        """Each item is as many rows of `x` as its length says."""
        fits = (lengths >= 0).reduce("min", 0) & lengths.sum(0).equals(x.shape[0])
        fits.require_all("the lengths do not divide {}", x.type)
        form = Form(x.builder, x.dtype, lengths.size, element=(None, *x.shape[1:]))
        starts = 1 + lengths.cumsum(exclusive=True) * dims.product(x.shape[1:])
        table = stack([starts, lengths, *map(lengths.like, x.shape[1:])], 1)
        return TensorList(form, lengths.like(lengths.size), _pool_of(table, x))

    def changed(
        self, storage: Sequence[Tensor] | None = None, count: Tensor | None = None, **fields: Any
    ) -> TensorList:
        if count is not None:
            known = folding.known_dims(count.value)
            fields["length"] = None if known is None else known.item()
        form = dataclasses.replace(self.form, **fields)
        return TensorList(form, count or self.count, self.storage if storage is None else storage)

    @property
    def _checker(self) -> Checker:
        return self.form.builder.checker

    @property
    def length(self) -> Dim:
        """It is read back if need be."""
        return dims.maximum(self.count.dims()[0], 0) if self.form.length is None else self.form.length

    # Forms

    def in_form(self, form: Form) -> TensorList:
        """The same items in a form that is a union with this list's."""
        own = self.form
        storage: Sequence[Tensor] = self.storage
        if form.element is not None and form.repeated is None:
            if own.element is None:
                storage = self._blank_storage(form)
            elif own.repeated is not None:
                item = self._repeated_item()
                storage = [item.broadcast_to(self.length, *item.shape).resized(0, self._room(form))]
            if form.is_pooled and len(storage) < len(_Pool._fields):
                storage = _pooled(*storage)
            elif not form.is_pooled:
                items, *flags = storage
                flags = flags or [self.count.like(1).broadcast_to(items.shape[0])] * form.has_gaps
                storage = [items.reshape(items.shape[0], *_known(form.element)), *flags]
        return TensorList(form, self.count, storage)

    def _room(self, form: Form) -> Dim:
        return self.length if form.limit is None else form.limit

    def _blank_storage(self, form: Form) -> Sequence[Tensor]:
        assert form.element is not None
        zero = Tensor.zero_of(form.builder, form.dtype)
        if not form.is_pooled:
            flags = [self.count.zero.broadcast_to(self._room(form))] * form.has_gaps
            return [zero.broadcast_to(self._room(form), *_known(form.element)), *flags]
        return _pool_of(self.count.zero.broadcast_to(self._room(form), 1 + len(form.element)), zero.broadcast_to(0))

    def _repeated_item(self) -> Tensor:
        form = self.form
        assert form.repeated is not None and form.element is not None
        return Tensor.of(form.builder, form.repeated, form.dtype).reshape(*_known(form.element))

    def shaped(self, stated: StatedShape) -> TensorList:
        """Not blank: its zeros get the shape that the reader states, as far as the list's maker has not."""
        if self.form.element is not None:
            return self
        shapes = [shape for shape in (self.form.declared, stated) if shape is not None]
        self._checker.require(len(set(map(len, shapes))) == 1, "the shape of the items of a blank list is not known")
        element = tuple(map(_merged, shapes[0], shapes[-1]))
        self._checker.require(None not in element, "the items of a blank list have the partial shape {}", element)
        return self.in_form(dataclasses.replace(self.form, element=element))

    def without_repetition(self) -> TensorList:
        return self.in_form(dataclasses.replace(self.form, repeated=None))

    # Reading

    def _checked(self, index: Tensor) -> Tensor:
        """An index past the length becomes one that every kernel refuses."""
        is_full = self.storage and self.form.length == self.storage[0].shape[0]
        return index if is_full else where(index < self.count, index, -1)

    def item(self, index: Tensor, stated: StatedShape = None) -> Tensor:
        form = self.form
        assert form.element is not None
        if form.repeated is not None:
            return self._repeated_item()
        row, expected = self.storage[0].take(self._checked(index)), self._expected(stated)
        if not form.is_pooled:  # If it has another shape than its reader states, it was never written.
            for axis, extent in enumerate(expected):
                row = row.resized(axis, _overruled(row.shape[axis], extent))
            return row
        extents, rank = row.part(0, 1, len(form.element)), len(form.element)
        if form.has_gaps:
            wanted = extents.like(expected)
            extents = where(row.at(0, 0) > 0, extents, where(wanted < 0, self.storage[2].part(0, 1, rank), wanted))
        shape = self._shape_from(extents)
        return self._elements(row.at(0, 0), dims.product(shape)).reshape(*shape)

    def _expected(self, stated: StatedShape) -> list[Dim]:
        """The extents of an item that was never written, as far as the model says. The others are -1."""
        expected: list[Dim] = [-1] * len(self.form.element or ())
        for shape in (self.form.declared, stated) if self.form.has_gaps else ():
            if shape is not None and len(shape) == len(expected):
                expected = [
                    old if new is None else _overruled(old, new) for old, new in zip(expected, shape, strict=True)
                ]
        return expected

    def _shape_from(self, extents: Tensor) -> list[Dim]:
        pairs = zip(self.form.element or (), extents.dims(), strict=True)
        return [dims.maximum(read, 0) if known is None else known for known, read in pairs]

    def _elements(self, starts: Tensor, size: Dim) -> Tensor:
        starts = starts.expand(-1)
        return self.storage[1].take(where(starts > 0, starts + iota(self.form.builder, size), 0))

    def stacked(self, indices: Tensor | None = None, stated: StatedShape = None) -> Tensor:
        """Those items, or all."""
        held = self.without_repetition()
        rows = (
            held.storage[0].part(0, 0, held.length) if indices is None else held.storage[0].take(held._checked(indices))
        )
        if not held.form.is_pooled:
            return rows
        starts, shapes = rows.at(1, 0), rows.part(1, 1, rows.shape[1] - 1)
        shape = held._shape_from(_common(starts, shapes, held._expected(stated)))
        return held._elements(starts, dims.product(shape)).reshape(starts.size, *shape)

    def concatenated(self, stated: StatedShape = None, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The items joined along their first axis, and the extent of each: for unwritten ones, that in `lengths`."""
        held = self
        if self.form.element is None:  # The items' first extent is settled below.
            held = self.shaped((0, *(stated or self.form.declared or (None,))[1:]))
        self._checker.require(bool(held.form.element), "the items of the list are scalars")
        is_plain = not held.form.has_gaps or (lengths is None and self.form.element is not None)
        if is_plain and not held.form.is_pooled:
            count, rows, *inner = (items := held.stacked()).shape
            return items.reshape(count * rows, *inner), self.count.like(rows).broadcast_to(count)
        held = held._as_pool()
        (starts, shapes), (first, *others) = held._starts_and_shapes(), held._expected(stated)
        extents, inner_shapes = shapes.at(1, 0), shapes.part(1, 1, len(others))
        if held.form.has_gaps:
            extents = where(starts > 0, extents, _lengths_of_gaps(starts, extents, first, lengths))
            (extents >= 0).require_all("the length of an item that was never written is not known")
        _, *inner = held._shape_from(_common(starts, inner_shapes, others).pad({0: (1, 0)}))
        rows = dims.maximum(extents.sum(0).dims()[0], 0)
        return held._in_order(extents * dims.product(inner), rows * dims.product(inner)).reshape(rows, *inner), extents

    def plus(self, other: TensorList) -> TensorList:
        """Item by item. One that was never written adds nothing."""
        form = self.form.union(other.form)
        if self.form.element is None or other.form.element is None:
            known = [each.form.declared for each in (self, other) if each.form.declared is not None]
            declared = tuple(map(_merged, known[0], known[-1])) if known else None
            return (other if self.form.element is None else self).changed(declared=declared)
        self._checker.same(self.length, other.length, "the lists differ in length")
        if not form.is_pooled:
            form = dataclasses.replace(form, repeated=None)
            storages = ([each.part(0, 0, self.length) for each in held.in_form(form).storage] for held in (self, other))
            sums = [a + b for a, b in zip(*storages, strict=True)]
            return self.changed(sums, repeated=None, limit=None, has_leftovers=False, has_gaps=form.has_gaps)
        terms = [held._as_pool() for held in (self, other)]
        (starts, shapes), (other_starts, other_shapes) = (held._starts_and_shapes() for held in terms)
        is_either = (starts > 0) | (other_starts > 0)
        agree = shapes.equals(other_shapes) | (starts.equals(0) | other_starts.equals(0)).expand(1)
        agree.require_all("the items of the lists differ in shape")
        shapes = shapes.at_least(other_shapes)
        sizes = where(is_either, shapes.reduce("product", 1), 0)
        size = dims.maximum(sizes.sum(0).dims()[0], 0)
        table = concat([where(is_either, 1 + sizes.cumsum(exclusive=True), 0).expand(1), shapes], 1)
        pool = _pool_of(table, terms[0]._in_order(sizes, size) + terms[1]._in_order(sizes, size))
        return self.changed(pool, element=form.element, repeated=None, limit=None, has_gaps=form.has_gaps)

    def _as_pool(self) -> TensorList:
        element = self.form.element or ()
        return self.in_form(dataclasses.replace(self.form, element=(None, *element[1:]), repeated=None))

    def _starts_and_shapes(self) -> tuple[Tensor, Tensor]:
        table = self.storage[0].part(0, 0, self.length)
        return table.at(1, 0), table.part(1, 1, table.shape[1] - 1)

    def _in_order(self, sizes: Tensor, size: Dim) -> Tensor:
        """The elements of one item after the other. Each takes up its size, and those sum to `size`."""
        starts, places = self._starts_and_shapes()[0], sizes.cumsum(exclusive=True)
        marks = places.full_like(1).scatter(places, size + 1)
        items = marks.cumsum().part(0, 0, size) - 1
        sources = (starts - places).take(items) + iota(self.form.builder, size)
        return self.storage[1].take(where(starts.take(items) > 0, sources, 0) if self.form.has_gaps else sources)

    # Writing

    def scattered(self, place: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> TensorList:
        """With the `rows` as items, where `place(old, new)` puts them."""
        flags = self._starts_and_shapes()[0] if self.form.is_pooled else self.storage[1]
        marked = place(flags, flags.like(1).broadcast_to(rows.shape[0]))
        held = TensorList.of_rows(place(self.stacked(), rows))
        return held.changed([*held.storage, marked], has_gaps=True)

    def zeroed(self) -> TensorList:
        held = self.without_repetition()
        if not held.storage:
            return held
        storage, position = list(held.storage), int(held.form.is_pooled)
        storage[position] = storage[position].full_like(storage[position].zero)
        return held.changed(storage)

    def shortened(self, count: Tensor) -> TensorList:
        return self.changed(count=count, has_leftovers=bool(self.storage))

    def resized(self, length: Dim) -> TensorList:
        """New items are zeros."""
        held = self._with_gaps()
        storage = held._by_rows(lambda rows: rows.part(0, 0, held.length).resized(0, length))
        return held.changed(storage, held.count.like(length), limit=None, has_leftovers=False)

    def _with_gaps(self) -> TensorList:
        return self.in_form(dataclasses.replace(self.form, repeated=None, has_gaps=True))

    def _by_rows(self, change: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """The storage, with a change to each part that has a row for each item."""
        count = 1 if self.form.is_pooled else len(self.storage)
        return [*map(change, self.storage[:count]), *self.storage[count:]]

    def with_item(self, index: Tensor, item: Tensor, *, grows: bool = False) -> TensorList:
        held = self.resized(self.length) if grows and self.form.has_leftovers else self
        held = held._holding(item)
        if not grows:
            return held._written(held._checked(index), item)
        count = held.count.binary("maximum", index + 1)
        return held._with_gaps()._with_room(count)._written(index, item).changed(count=count)

    def appended(self, item: Tensor) -> TensorList:
        form, contents = self.form, folding.known_dims(item.value)
        repeated = None if contents is None else tuple(contents.flat)
        if repeated is not None and (form.is_empty or (form.repeated, form.element) == (repeated, item.shape)):
            self._checker.require_dtype(item.type, form.dtype, role="item")
            return self.changed(count=self.count + 1, element=item.shape, repeated=repeated)
        count = self.count + 1
        return self._holding(item)._with_room(count)._written(self.count, item).changed(count=count)

    def _holding(self, item: Tensor) -> TensorList:
        """In a form that has storage for such an item."""
        written = dataclasses.replace(self.form, dtype=item.dtype, element=item.shape, repeated=None)
        return self.in_form(self.form.union(written))

    def _with_room(self, count: Tensor) -> TensorList:
        return self if self.form.limit is not None else self.changed(self._by_rows(lambda rows: _grown(rows, count)))

    def _written(self, index: Tensor, item: Tensor) -> TensorList:
        if not self.form.is_pooled:
            new = item.reshape(1, *self.storage[0].shape[1:]), index.like([1])
            return self.changed([_updated(*pair, index) for pair in zip(self.storage, new, strict=False)])
        table, items, latest = self.storage
        used = latest.at(0, 0)
        row, end = concat([used.reshape(1), used.like(item.shape)]), used + item.size
        items, latest = (
            _updated(_grown(items, end), item.flatten(), used),
            concat([end.reshape(1), used.like(item.shape)]),
        )
        return self.changed(_Pool(_updated(table, row.expand(0), index), items, latest))


def _overruled(old: Dim, new: Dim) -> Dim:
    """A stated extent that is only known at run time may turn out to be -1."""
    return dims.select(dims.less(new, 0), old, new)


def _merged(old: Dim | None, new: Dim | None) -> Dim | None:
    return old if new is None else new if old is None else _overruled(old, new)


def _common(starts: Tensor, shapes: Tensor, expected: Sequence[Dim]) -> Tensor:
    """The one shape of the items that were written, or else the expected one."""
    largest = concat([shapes, shapes.like(list(expected)).at_least(0).expand(0)]).reduce("max", 0)
    (shapes.equals(largest) | starts.equals(0).expand(1)).require_all("the items of the list differ in shape")
    return largest


def _lengths_of_gaps(starts: Tensor, extents: Tensor, expected: Dim, given: Tensor | None) -> Tensor:
    """Those that are given, else the expected one, else that of all written items if they agree, else -1."""
    longest = where(starts > 0, extents, -1).pad({0: (0, 1)}, -1).reduce("max", 0)
    agree = (extents.equals(longest) | starts.equals(0)).reduce("min", 0)
    usual = where(extents.like(expected) >= 0, expected, where(agree, longest, -1))
    if given is None:
        return usual
    return where(iota(starts.builder, starts.size) < given.size, given.astype(I32).resized(0, starts.size), usual)


def _known(shape: Sequence[Dim | None]) -> Shape:
    return tuple(dim for dim in shape if dim is not None)


def _pool_of(table: Tensor, elements: Tensor) -> _Pool:
    shape = table.part(1, 1, table.shape[1] - 1).pad({0: (0, 1)}).reduce("max", 0)
    return _Pool(table, elements.flatten().pad({0: (1, 0)}), concat([table.like([elements.size + 1]), shape]))


def _pooled(items: Tensor, flags: Tensor | None = None) -> _Pool:
    count, *shape = items.shape
    starts = iota(items.builder, count, 1, dims.product(shape))
    table = stack([starts, *map(starts.like, shape)], 1)
    return _pool_of(table if flags is None else where(flags.reshape(count, 1) > 0, table, 0), items)


def _grown(rows: Tensor, count: Tensor) -> Tensor:
    """With room for so many. It doubles, so that growing takes linear time in all."""
    (needed,), room = count.dims(), rows.shape[0]
    is_known = folding.known_dims(count.value) is not None
    extra = dims.maximum(needed - room, 0) if is_known else dims.less(room, needed) * dims.maximum(needed - room, room)
    return rows.pad({0: (0, extra)})


def _updated(rows: Tensor, new: Tensor, start: Tensor) -> Tensor:
    if rows.shape == new.shape and start.value.constant is not None and not start.value.constant:
        return new
    return rows.apply(DynamicUpdateSlice((Start(0, 0),), "fail"), new, start.reshape(1))
