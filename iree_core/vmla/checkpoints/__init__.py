"""The two checkpoint formats of TensorFlow. Whatever is damaged raises ValueError."""
