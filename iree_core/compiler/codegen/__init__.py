"""The builder in which kernel generators write LLVM text, for any instruction set."""
