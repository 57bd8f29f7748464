"""The graph IR: symbolic dims, tensor types, nodes and the builder that checks and folds them."""
