"""How exactly a model is to be computed, and who decides: the caller, then the environment, then the file."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from typing import TYPE_CHECKING

from iree_core.tuples import NamedTuple

if TYPE_CHECKING:
    from tflite_shim.file.records import Model

FULL, HALF = PRECISIONS = "full", "half"
VARIABLE = "TFLITE_SHIM_PRECISION"


class Arithmetic(NamedTuple):
    """What a caller has asked for."""

    reference: bool = False  # The NumPy kernels, which only have full precision.
    precision: str | None = None
    heeds_file: bool = True  # LiteRT does so only in its default delegate.

    def settled(self, file_allows_half: bool, features: Container[str]) -> str:
        """The precision on a CPU with these features. A file's word counts only where float16 is native."""
        if self.reference:
            return FULL
        return self.precision or (HALF if self.heeds_file and file_allows_half and "fullfp16" in features else FULL)


def requested_precision(argument: object = None) -> str | None:
    """The argument, or else the environment's setting, if there is one."""
    name, value = (VARIABLE, os.environ.get(VARIABLE) or None) if argument is None else ("precision", argument)
    if value is None or (isinstance(value, str) and value in PRECISIONS):
        return value
    raise ValueError(f"{name} must be 'full' or 'half', not {value!r}.")


def allows_half(model: Model) -> bool:
    """Whether the converter has marked the model as fit for float16 operands and float16 sums, as LiteRT requires."""
    mark = model.metadata.get("reduced_precision_support", b"")
    return re.fullmatch(rb"(bf16)*fp16(fp16|bf16)*accfp16", mark) is not None
