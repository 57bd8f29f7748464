"""Holds our answers against those of an installed TFLite."""
