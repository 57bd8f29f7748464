"""TensorFlow's lists as dense tensors, which a loop updates in place.

A list takes the cheapest of four forms that can hold what has been written to it:

- blank: nothing has been, so there is only a length;
- repeated: every item is the same few dims, such as the shapes that a training loop saves, which so stay known;
- even: the items have one shape, and are the first rows of `items`;
- pooled: `items` holds their elements in the order of writing, and `table` the start and the shape of each.

Items that were never written are zeros. In the pool they start at 0, where a zero stands for them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims, folding
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.inference import Checker
from iree_core.compiler.ops.indexing import DynamicUpdateSlice, Start
from iree_core.dtypes import I32, DType, dtype_name
from tflite_shim.importer.bundles import VARIANT, Bundle, Packing
from tflite_shim.importer.flex.tensor import Tensor, concat, iota, stack, where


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
        )

    def parts(self, bundle: Value) -> list[Value]:
        assert isinstance(bundle, TensorList)
        held = bundle.in_form(self)
        return [part.value for part in ([held.count] if self.length is None else []) + held.storage]

    def joined(self, parts: Iterator[Value]) -> TensorList:
        def take() -> Tensor:
            return Tensor(self.builder, next(parts))

        count = take() if self.length is None else Tensor.of(self.builder, self.length, I32)
        stored = 0 if self.element is None or self.repeated is not None else 3 if self.is_pooled else 1
        return TensorList(self, count, [take() for _ in range(stored)])


def _exists_before(horizon: int | None, *extents: Dim) -> bool:
    return horizon is None or all(symbol.serial < horizon for symbol in dims.symbols_of(extents))


class _Pool(NamedTuple):
    table: Tensor
    items: Tensor
    used: Tensor


class TensorList(Bundle):
    """`storage` is the items of an even list or the fields of a `_Pool`. Its first tensor has a row for each item."""

    kind = "list"

    def __init__(self, form: Form, count: Tensor, storage: Sequence[Tensor] = ()) -> None:
        super().__init__(form)
        self.form, self.count, self.storage = form, count, list(storage)

    @staticmethod
    def blank(builder: GraphBuilder, dtype: DType, length: Dim) -> TensorList:
        return TensorList(Form(builder, dtype, length), Tensor.of(builder, length, I32))

    @staticmethod
    def of_rows(x: Tensor) -> TensorList:
        form = Form(x.builder, x.dtype, x.shape[0], element=x.shape[1:])
        return TensorList(form, Tensor.of(x.builder, x.shape[0], I32), [x])

    @staticmethod
    def of_runs(x: Tensor, lengths: Tensor) -> TensorList:
        """Each item is as many rows of `x` as its length says."""
        fits = (lengths >= 0).reduce("min", 0) & lengths.sum(0).equals(x.shape[0])
        holds = dims.equal(x.builder.kept_dim(fits.astype(I32).value), 1)
        x.builder.checker.require(holds, "the lengths do not divide {}", x.type)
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
            if form.is_pooled and len(storage) == 1:
                storage = _pooled(storage[0])
            elif not form.is_pooled:
                storage = [storage[0].reshape(storage[0].shape[0], *_known(form.element))]
        return TensorList(form, self.count, storage)

    def _room(self, form: Form) -> Dim:
        return self.length if form.limit is None else form.limit

    def _blank_storage(self, form: Form) -> Sequence[Tensor]:
        assert form.element is not None
        zero = Tensor.zero_of(form.builder, form.dtype)
        if not form.is_pooled:
            return [zero.broadcast_to(self._room(form), *_known(form.element))]
        return _pool_of(self.count.zero.broadcast_to(self._room(form), 1 + len(form.element)), zero.broadcast_to(0))

    def _repeated_item(self) -> Tensor:
        form = self.form
        assert form.repeated is not None and form.element is not None
        return Tensor.of(form.builder, form.repeated, form.dtype).reshape(*_known(form.element))

    def shaped(self, stated: Sequence[Dim | None] | None) -> TensorList:
        """Not blank: its zeros get the shape that the reader states, as far as the list's maker has not."""
        if self.form.element is not None:
            return self
        shapes = [shape for shape in (self.form.declared, stated) if shape is not None]
        self._checker.require(len(set(map(len, shapes))) == 1, "the shape of the items of a blank list is not known")
        element = tuple(a if b is None else b for a, b in zip(shapes[0], shapes[-1], strict=True))
        self._checker.require(None not in element, "the items of a blank list have the partial shape {}", element)
        return self.in_form(dataclasses.replace(self.form, element=element))

    def without_repetition(self) -> TensorList:
        return self.in_form(dataclasses.replace(self.form, repeated=None))

    # Reading

    def _checked(self, index: Tensor) -> Tensor:
        """An index past the length becomes one that every kernel refuses."""
        is_full = self.storage and self.form.length == self.storage[0].shape[0]
        return index if is_full else where(index < self.count, index, -1)

    def item(self, index: Tensor) -> Tensor:
        form = self.form
        assert form.element is not None
        if form.repeated is not None:
            return self._repeated_item()
        if not form.is_pooled:
            return self.storage[0].take(self._checked(index))
        row = self.storage[0].take(self._checked(index))
        shape = self._shape_from(row.part(0, 1, len(form.element)))
        return self._elements(row.at(0, 0), dims.product(shape)).reshape(*shape)

    def _shape_from(self, extents: Tensor) -> list[Dim]:
        pairs = zip(self.form.element or (), extents.dims(), strict=True)
        return [dims.maximum(read, 0) if known is None else known for known, read in pairs]

    def _elements(self, starts: Tensor, size: Dim) -> Tensor:
        starts = starts.expand(-1)
        return self.storage[1].take(where(starts > 0, starts + iota(self.form.builder, size), 0))

    def stacked(self, indices: Tensor | None = None) -> Tensor:
        """Those items, or all."""
        held = self.without_repetition()
        rows = (
            held.storage[0].part(0, 0, held.length) if indices is None else held.storage[0].take(held._checked(indices))
        )
        if not held.form.is_pooled:
            return rows
        starts, shapes = rows.at(1, 0), rows.part(1, 1, rows.shape[1] - 1)
        shape = held._shape_from(held._common(starts, shapes))
        return held._elements(starts, dims.product(shape)).reshape(starts.size, *shape)

    def _common(self, starts: Tensor, shapes: Tensor) -> Tensor:
        """The one shape of those that were written."""
        largest = shapes.pad({0: (0, 1)}).reduce("max", 0)
        agree = (shapes.equals(largest) | starts.equals(0).expand(1)).reduce("min", 0, 1)
        holds = dims.equal(self.form.builder.kept_dim(agree.astype(I32).value), 1)
        self._checker.require(holds, "the items of the list differ in shape")
        return largest

    def concatenated(self) -> tuple[Tensor, Tensor]:
        """The items joined along their first axis, and the extent of each."""
        self._checker.require(bool(self.form.element), "the items of the list are scalars")
        if not self.form.is_pooled:
            count, rows, *inner = (items := self.stacked()).shape
            return items.reshape(count * rows, *inner), self.count.like(rows).broadcast_to(count)
        table = self.storage[0].part(0, 0, self.length)
        starts, extents = table.at(1, 0), table.at(1, 1)
        others = self._common(starts, table.part(1, 2, table.shape[1] - 2))
        _, *inner = self._shape_from(others.pad({0: (1, 0)}))
        rows = dims.maximum(extents.sum(0).dims()[0], 0)
        size, places = rows * dims.product(inner), extents.cumsum(exclusive=True) * dims.product(inner)
        shifts = starts - places  # From an item's place in the result to its place in the pool.
        changes = shifts - shifts.pad({0: (1, 0)}).part(0, 0, shifts.size)
        sources = changes.scatter(places, size + 1).cumsum().part(0, 0, size) + iota(self.form.builder, size)
        return self.storage[1].take(sources).reshape(rows, *inner), extents

    # Writing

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
        held = self.without_repetition()
        rows = [each.part(0, 0, held.length).resized(0, length) for each in held.storage[:1]]
        return held.changed([*rows, *held.storage[1:]], held.count.like(length), limit=None, has_leftovers=False)

    def with_item(self, index: Tensor, item: Tensor, *, grows: bool = False) -> TensorList:
        held = self.resized(self.length) if grows and self.form.has_leftovers else self
        held = held._holding(item)
        if not grows:
            return held._written(held._checked(index), item)
        count = held.count.binary("maximum", index + 1)
        return held._with_room(count)._written(index, item).changed(count=count)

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
        rows, *rest = self.storage
        return self if self.form.limit is not None else self.changed([_grown(rows, count), *rest])

    def _written(self, index: Tensor, item: Tensor) -> TensorList:
        if not self.form.is_pooled:
            return self.changed([_updated(self.storage[0], item.reshape(1, *self.storage[0].shape[1:]), index)])
        table, items, used = self.storage
        row, end = concat([used.reshape(1), used.like(item.shape)]), used + item.size
        return self.changed(
            _Pool(_updated(table, row.expand(0), index), _updated(_grown(items, end), item.flatten(), used), end)
        )


def _known(shape: Sequence[Dim | None]) -> Shape:
    return tuple(dim for dim in shape if dim is not None)


def _pool_of(table: Tensor, elements: Tensor) -> _Pool:
    return _Pool(table, elements.flatten().pad({0: (1, 0)}), table.like(elements.size + 1))


def _pooled(items: Tensor) -> _Pool:
    count, *shape = items.shape
    starts = iota(items.builder, count, 1, dims.product(shape))
    return _pool_of(stack([starts, *map(starts.like, shape)], 1), items)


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
