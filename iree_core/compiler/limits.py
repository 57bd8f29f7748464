"""Sizes past which a model is refused. All lie above what real models need."""

MAX_RANK = 16
MAX_TENSOR_ELEMENTS = 2**31 - 1
MAX_BUFFER_BYTES = 16 << 30
MAX_NODES = 200_000
MAX_NESTING = 16
MAX_FOLDED_GROWTH_BYTES = 16 << 20  # By how much one folded constant may outgrow its operands.
MAX_FOLDED_BYTES = 4 << 30
MAX_SYMBOLIC_ELEMENTS = 64
