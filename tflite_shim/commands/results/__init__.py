"""Reads a model's outputs as what they mean: classes, detections, a segmentation or a picture."""
