"""Compiles a model to a .tfsm file."""

from __future__ import annotations

import functools
import io
import os
import warnings

from iree_core.compiler.machine.target import Target
from iree_core.system.drafts import replacing
from iree_core.system.paths import LongPath
from iree_core.vm.module import Module
from iree_core.vm.module_format import write_module
from tflite_shim.export.standalone import DynamicAxes, compile_standalone, read_source, target_for
from tflite_shim.file.metadata.attachments import Attachments
from tflite_shim.file.metadata.storage import keep_metadata
from tflite_shim.file.paths import outer_file
from tflite_shim.runtime.loading.arithmetic import requested_precision


def compile_to_file(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    target: str = "host",
    dynamic: DynamicAxes = (),
    precision: str | None = None,
) -> Module:
    """Compiles the .tflite file `model` for `Interpreter(output)`. A failure leaves `output` as it was."""
    cpu, precision, path = Target.named(target), requested_precision(precision), LongPath(output)
    content, parsed = read_source(model)
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write '{output}': there is no folder '{path.parent}'.")
    if path.exists() and (not path.is_file() or path.samefile(LongPath(outer_file(model)))):
        raise ValueError(f"Cannot write '{output}': it is {'the model' if path.is_file() else 'not a regular file'}.")
    module = compile_standalone(parsed, target_for(parsed, cpu, precision), dynamic)
    keep_metadata(parsed, module)
    attachments = Attachments.of(io.BytesIO(content), _warn)
    trailer = functools.partial(attachments.archive_at, note=_warn) if attachments else None
    try:
        with replacing(path) as stream:
            write_module(module, stream, trailer=trailer)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    return module


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=1)
