"""What a model says about itself: TFLite's model metadata, and the files that are attached to the model."""
