"""Lowerings that few models need. Each is imported when an operator of the `ops` module of the same name appears."""
