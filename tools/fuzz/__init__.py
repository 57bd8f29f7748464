"""Coverage-guided fuzzers for everything that reads untrusted bytes. See `python -m tools.fuzz --help`."""
