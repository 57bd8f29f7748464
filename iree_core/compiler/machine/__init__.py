"""All that depends on the instruction set or the CPU."""
