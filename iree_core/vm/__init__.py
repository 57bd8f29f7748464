"""A small register VM that runs the host side of a compiled model.

Import what you need from the submodules: this package imports nothing itself, so that a warm start loads neither
the builder, the verifier nor the disassembler.
"""
