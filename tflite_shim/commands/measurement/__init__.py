"""Runs and times a model, here or on TFLite in a process of its own."""
