"""Our named tuples are held to the standard library's."""

import copy
import pickle
import typing

import pytest

from iree_core import tuples


class Ours(tuples.NamedTuple):
    name: str
    size: int = 1
    rest: tuple = ()


class Theirs(typing.NamedTuple):
    name: str
    size: int = 1
    rest: tuple = ()


USES = [
    lambda kind: kind("a"),
    lambda kind: kind("a", rest=(2,)).rest,
    lambda kind: kind(),
    lambda kind: kind("a", 1, (), 4),
    lambda kind: kind("a", colour=3),
    lambda kind: kind("a")._replace(size=5),
    lambda kind: kind("a")._asdict(),
    lambda kind: kind._make(["a", 2, ()]),
    lambda kind: (kind._fields, kind._field_defaults, kind.__match_args__),
    lambda kind: setattr(kind("a"), "size", 2),
    lambda kind: setattr(kind("a"), "colour", 2),
    lambda kind: (hash(kind("a")) == hash(("a", 1, ())), kind("a") < kind("b")),
    lambda kind: pickle.loads(pickle.dumps(kind("a", 3))),
    lambda kind: copy.deepcopy(kind("a", 3)),
]


def outcome(use, kind):
    try:
        return repr(use(kind)).replace(kind.__name__, "kind")
    except (TypeError, AttributeError) as error:
        return type(error)


@pytest.mark.parametrize("use", USES)
def test_they_behave_alike(use):
    assert outcome(use, Ours) == outcome(use, Theirs)
