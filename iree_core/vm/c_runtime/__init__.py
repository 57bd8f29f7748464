"""The C sources that emitted modules are built with, as package data."""
