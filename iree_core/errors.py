"""What a caller of the compiler catches, which must not make it import the compiler."""


class NeedsStaticShapes(RuntimeError):
    """The compiler needed a fact that symbolic dims may have hidden. It may succeed if every dim is static."""
