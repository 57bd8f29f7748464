"""Translates a .tflite model into the graph IR."""
