"""The rewrite driver, and the rules that hold for every target."""
