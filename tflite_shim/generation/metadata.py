"""What a bundle says of its language model. The numbers of the fields are those in LiteRT-LM's `runtime/proto`."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from iree_core.protobuf import Message
from iree_core.tuples import NamedTuple
from tflite_shim.generation.sampling import Sampling

Token = str | tuple[int, ...]
"""A special token or a few of them, as text or as numbers."""

_GREEDY = 3
_BIDIRECTIONAL = 2
_BYTES_TO_UNICODE = 1


class Affixes(NamedTuple):
    """What goes around a message."""

    prefix: str = ""
    suffix: str = ""


@dataclass(frozen=True)
class TextSettings:
    start: Token = ()
    stops: tuple[Token, ...] = ()
    padding: Token = ()
    suppressed: tuple[int, ...] = ()
    template: str = ""
    template_variables: Mapping[str, str] = field(default_factory=dict)
    affixes: Mapping[str, Affixes] = field(default_factory=dict)  # By role, for a model without a template.
    preamble: str = ""  # Before the first of those messages.
    sampling: Sampling = field(default_factory=Sampling)
    usual_capacity: int = 0


class StateKind(enum.Enum):
    CACHE = "keys or values, with a place for each position"
    RING = "keys or values of the latest positions, which overwrite earlier ones"
    RECURRENT = "a summary of all tokens so far"


class StateTensor(NamedTuple):
    names: tuple[str, ...]  # As an input or an output of any signature.
    kind: StateKind
    position_axis: int | None = None


@dataclass(frozen=True)
class StateSettings:
    tensors: tuple[StateTensor, ...] = ()
    window: int | None = None  # How many positions local attention sees.


_STATE_KINDS = {1: StateKind.CACHE, 2: StateKind.CACHE, 3: StateKind.RING, 4: StateKind.RING}


def read_text_settings(data: bytes) -> TextSettings:
    """From an `LlmMetadata` message."""
    message = Message(data)
    return TextSettings(
        start=_token(message.message(1)),
        stops=tuple(map(_token, message.messages(2))),
        affixes=_affixes(message.message(3), first_field=1),
        sampling=_sampling(message.message(4)),
        usual_capacity=max(0, message.integer(5)),
        template=message.string(7).decode(),
        suppressed=tuple(message.message(9).integers(1)),
        padding=_token(message.message(13)),
    )


def read_task_settings(data: bytes) -> TextSettings:
    """A `.task` bundle holds that message or MediaPipe's `LlmParameters`, whose fifth field is not a number."""
    message = Message(data)
    try:
        stops = message.strings(5)
    except ValueError:
        stops = []
    if not stops:
        return read_text_settings(data)
    if _BYTES_TO_UNICODE in message.integers(7):
        raise ValueError("its tokenizer needs MediaPipe's mapping of bytes to Unicode, which is not supported")
    single = message.message(8)
    user = Affixes(single.string(2).decode(), single.string(3).decode())
    return TextSettings(
        start=message.string(6).decode() or tuple(message.integers(4)),
        stops=tuple(stop.decode() for stop in stops),
        affixes=_affixes(message.message(17), first_field=2) or ({"user": user} if any(user) else {}),
        preamble=single.string(1).decode(),
    )


def read_state_settings(data: bytes) -> StateSettings:
    """From an `ExecutorMetadata` message."""
    executor = Message(data).message(1)
    masks = executor.message(3)
    if any(kind == _BIDIRECTIONAL or kind > _BIDIRECTIONAL + 1 for kind in (masks.integer(1), masks.integer(2))):
        raise ValueError("it asks for attention that is not causal, such as bidirectional, which is not supported")
    window = masks.integer(3)
    return StateSettings(tuple(map(_state_tensor, executor.messages(2))), window if window > 0 else None)


def _state_tensor(message: Message) -> StateTensor:
    names = tuple(dict.fromkeys(filter(None, (message.string(number).decode() for number in (3, 4, 1, 2)))))
    if policy := message.integer(5):
        raise ValueError(f"it asks for the policy {policy} for the state {names}, which is not supported")
    kind = _STATE_KINDS.get(message.integer(6), StateKind.RECURRENT)  # That assumes the least.
    return StateTensor(names, kind, message.integer(7) if 7 in message else None)


def _token(message: Message) -> Token:
    return message.string(2).decode() or tuple(message.message(1).integers(1))


def _affixes(templates: Message, first_field: int) -> dict[str, Affixes]:
    found = {}
    for number, role in enumerate(("user", "assistant", "system"), 1):
        message = templates.message(number)
        found[role] = Affixes(message.string(first_field).decode(), message.string(first_field + 1).decode())
    return {role: affixes for role, affixes in found.items() if any(affixes)}


def _sampling(message: Message) -> Sampling:
    """Zero stands for a value that is not set. Without a temperature litert-lm is greedy."""
    top_k, (top_p, temperature) = message.integer(2), ([0.0, *message.fixed(n, "<f4").tolist()][-1] for n in (3, 4))
    seed = message.integer(5) % 2**32 if 5 in message else None
    if message.integer(1) == _GREEDY or top_k == 1:
        return Sampling(seed=seed)
    return Sampling(temperature, max(0, top_k), top_p or 1.0, seed)
