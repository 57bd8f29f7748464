"""The CPU HAL: buffers, executables, command buffers and the device that runs them.

Import what you need from the submodules: this package imports nothing itself, which keeps a warm start short.
"""
