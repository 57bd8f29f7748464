"""What a caller can ask beyond the outputs: the details of tensors and operators, and intermediate values."""
