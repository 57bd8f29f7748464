"""What a model's path names: a file, or a model in a bundle. A plain file imports nothing of the bundle readers."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from iree_core.system.files import NotRegular, open_regular, reachable
from iree_core.system.memory import map_file
from tflite_shim.file.heads import is_bundle, read_head

if TYPE_CHECKING:
    from tflite_shim.file.bundles.members import Member

ModelPath = str | bytes | os.PathLike[str]


def open_model(path: ModelPath) -> IO[bytes]:
    """For a model in a bundle, the stream's `fileno()` is that of the bundle's file."""
    with contextlib.ExitStack() as stack:
        stream, inside = _open_outermost(path)
        stack.enter_context(stream)
        if inside or is_bundle(read_head(stream)):
            from tflite_shim.file.bundles.members import Member

            stream = Member.outermost(stream, stream.name).find(inside).only_model().open(owner=stream)
        stack.pop_all()
        return stream


def model_in(content: bytes) -> bytes:
    """The bytes themselves, unless they are a bundle."""
    if not is_bundle(content):
        return content
    from tflite_shim.file.bundles.members import Member

    return Member.outermost(io.BytesIO(content), "").only_model().open().read()


@contextlib.contextmanager
def open_bundle(path: ModelPath) -> Iterator[Member | None]:
    """None if the path names anything else, such as a model in a bundle."""
    stream, inside = _open_outermost(path)
    with stream:
        if not inside and not is_bundle(read_head(stream)):
            yield None
            return
        from tflite_shim.file.bundles.members import Kind, Member

        found = Member.outermost(stream, stream.name).find(inside)
        yield found if found.kind is Kind.BUNDLE else None


def model_paths(path: ModelPath) -> list[str]:
    """The path of each model in a bundle. Any other path stands for itself, as does a bundle of one model."""
    with open_bundle(path) as bundle:
        models = bundle.models() if bundle else []
        return [model.path for model in models] if len(models) > 1 else [os.fsdecode(path)]


def is_bundled(path: ModelPath) -> bool:
    """Whether the path names a bundle or leads into one."""
    stream, _ = _open_outermost(path)
    with stream:
        return is_bundle(read_head(stream))


def outer_file(path: ModelPath) -> str:
    """The file on disk that a path names or leads into, or else the path."""
    return _split(os.fsdecode(path))[0]


def map_model(stream: IO[bytes]) -> memoryview:
    """The content of a stream from `open_model`, of which only the pages that are used get read."""
    if isinstance(stream, io.FileIO):
        return memoryview(map_file(stream))
    from tflite_shim.file.bundles.sections import Section

    assert isinstance(stream, Section)
    return stream.mapped()


def _split(path: str) -> tuple[str, list[str]]:
    """A file, and the names that follow it in the path."""
    file, inside = path, list[str]()
    while not os.path.exists(reachable(file)):
        parent, name = os.path.split(file)
        if parent == file:
            break
        file, inside = parent, [name, *inside]
    return (file, inside) if inside and os.path.isfile(reachable(file)) else (path, [])


def _open_outermost(path: ModelPath) -> tuple[IO[bytes], list[str]]:
    file, inside = _split(os.fsdecode(path))
    stream = _open_file(file)
    if inside and not is_bundle(read_head(stream)):
        stream.close()
        raise ValueError(f"Could not open '{os.fsdecode(path)}': '{file}' is neither a folder nor a bundle.")
    return stream, inside


def _open_file(path: str) -> IO[bytes]:
    try:
        return open_regular(path)
    except OSError as error:
        raise ValueError(f"Could not open '{path}': {error.strerror}.") from None
    except NotRegular as error:
        raise ValueError(f"Mmap of '{path}' failed: {error}.") from None
