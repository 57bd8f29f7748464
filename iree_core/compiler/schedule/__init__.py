"""Orders a graph's work into segments and gives every tensor a place in memory."""
