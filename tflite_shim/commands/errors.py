"""The errors that a user can cause and mend."""

from __future__ import annotations

USER_ERRORS = (ValueError, RuntimeError, OSError, MemoryError, ImportError)


def error_text(error: BaseException | str) -> str:
    """One line, whatever the message."""
    text = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.filename and error.strerror:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ImportError):
        text = f"this needs a package that is not installed: {text}"
    return " ".join(text.split())
