"""What the first bytes of a file say that it is."""

from typing import IO

HEAD_SIZE = 16
"""So many bytes tell what a file is."""

LITERTLM_MAGIC = b"LITERTLM"
_ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")  # A first file, or the end of an empty archive.


def is_model(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def is_bundle(head: bytes) -> bool:
    """MediaPipe puts zeros before an archive, so that the models in it are aligned."""
    is_archive = head[:HEAD_SIZE].lstrip(b"\0").startswith(_ZIP_MAGIC)
    return (is_archive or head.startswith(LITERTLM_MAGIC)) and not is_model(head)


def read_head(stream: IO[bytes]) -> bytes:
    """Leaves the stream at its start."""
    stream.seek(0)
    head = stream.read(HEAD_SIZE)
    stream.seek(0)
    return head
