"""Stands for LiteRT's module of the same name."""


def GenAIOpsRegisterer(resolver: int, /) -> None:
    """For `InterpreterWithCustomOps`. It has nothing to do: the `odml` operators are built in."""
