"""Runs LLVM on the kernels, and links their machine code into a library."""
