"""Makes model inputs: from a seed, or from the files that users have."""
