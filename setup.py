"""Builds the C executor. Everything else about the package is in pyproject.toml."""

from setuptools import setup

setup(cffi_modules=["iree_core/hal/native/build.py:builder"])
