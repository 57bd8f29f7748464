"""A faster drop-in replacement for the TensorFlow Lite interpreter."""
