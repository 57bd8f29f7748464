"""From code to answers: executors bind shapes and buffers into plans, and sessions hold an interpreter's tensors."""
