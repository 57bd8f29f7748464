"""The relocations that small, position-independent code needs on x86-64 and AArch64."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree_core.hal import elf
from iree_core.tuples import NamedTuple

ABSOLUTE_64 = {elf.EM_X86_64: 1, elf.EM_AARCH64: 257}
"""The one kind whose value is not known before the library is loaded."""

PAGE_SIZES = {elf.EM_X86_64: 4 << 10, elf.EM_AARCH64: 64 << 10}
"""The largest that systems of each kind use."""

_PAGE_ADDRESS = 275  # The kind that AArch64's `adrp` has.
_ERRATUM_PAGE, _ERRATUM_BYTES = 4 << 10, 8


class LinkError(RuntimeError):
    """Generated code that cannot be made into a self-contained library."""


class _Rule(NamedTuple):
    """A signed value, computed from the target's address and the place's, and where its bits go."""

    value: Callable[[int, int], int]
    fields: tuple[tuple[int, int], ...]
    """The position and width of each bit field, for the value's lowest bits first."""
    size: int = 4


def _distance(target: int, place: int) -> int:
    return target - place


def _instructions(target: int, place: int) -> int:
    return (target - place) >> 2


def _pages(target: int, place: int) -> int:
    return (target >> 12) - (place >> 12)


def _within_page(log2_access_size: int) -> _Rule:
    def value(target: int, place: int) -> int:
        if target % (1 << log2_access_size):
            raise LinkError("a constant is not aligned for the instruction that loads it")
        unsigned = (target & 0xFFF) >> log2_access_size
        return unsigned - 0x1000 if unsigned & 0x800 else unsigned  # The same 12 bits, as a signed value.

    return _Rule(value, ((10, 12),))


_WORD = _Rule(_distance, ((0, 32),))
_DOUBLE_WORD = _Rule(_distance, ((0, 64),), size=8)
_ADR_FIELDS = ((29, 2), (5, 19))

_RULES = {
    elf.EM_X86_64: {
        2: _WORD,  # PC32
        4: _WORD,  # PLT32
        24: _DOUBLE_WORD,  # PC64
    },
    elf.EM_AARCH64: {
        260: _DOUBLE_WORD,  # PREL64
        261: _WORD,  # PREL32
        273: _Rule(_instructions, ((5, 19),)),  # LD_PREL_LO19
        274: _Rule(_distance, _ADR_FIELDS),  # ADR_PREL_LO21
        _PAGE_ADDRESS: _Rule(_pages, _ADR_FIELDS),  # ADR_PREL_PG_HI21
        277: _within_page(0),  # ADD_ABS_LO12_NC
        278: _within_page(0),  # LDST8_ABS_LO12_NC
        282: _Rule(_instructions, ((0, 26),)),  # JUMP26
        283: _Rule(_instructions, ((0, 26),)),  # CALL26
        284: _within_page(1),  # LDST16_ABS_LO12_NC
        285: _within_page(2),  # LDST32_ABS_LO12_NC
        286: _within_page(3),  # LDST64_ABS_LO12_NC
        299: _within_page(4),  # LDST128_ABS_LO12_NC
    },
}


def erratum_gap(machine: int, places: Sequence[tuple[int, int]], address: int, alignment: int) -> int:
    """How much later a section must start, given the kind and the offset of each of its relocations.

    By its erratum 843419, a Cortex-A53 may give a wrong address to a load that follows an `adrp` among the last two
    instructions of 4 KiB.
    """
    offsets = [offset for kind, offset in places if (machine, kind) == (elf.EM_AARCH64, _PAGE_ADDRESS)]
    for gap in range(0, _ERRATUM_PAGE, alignment):
        if all((address + gap + offset) % _ERRATUM_PAGE < _ERRATUM_PAGE - _ERRATUM_BYTES for offset in offsets):
            return gap
    raise LinkError("cannot place a kernel clear of the Cortex-A53's erratum 843419")


def apply_relocation(image: bytearray, machine: int, kind: int, place: int, target: int) -> None:
    """Make the instruction or datum at `place` in `image` refer to `target`."""
    rule = _RULES[machine].get(kind)
    if rule is None:
        raise LinkError(f"relocation type {kind} is not supported; globals must be private and the code model small")
    value = rule.value(target, place)
    limit = 1 << (sum(width for _, width in rule.fields) - 1)
    if not -limit <= value < limit:
        raise LinkError(f"the target of a relocation of type {kind} is out of reach")
    word = int.from_bytes(image[place : place + rule.size], "little")
    for position, width in rule.fields:
        mask = (1 << width) - 1
        word = (word & ~(mask << position)) | ((value & mask) << position)
        value >>= width
    image[place : place + rule.size] = word.to_bytes(rule.size, "little")
