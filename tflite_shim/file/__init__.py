"""Reading .tflite files. Nothing in a file is trusted: whatever is wrong with one raises ValueError."""
