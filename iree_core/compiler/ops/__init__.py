"""The operators of the graph IR, each with its checks and its one shape rule."""
