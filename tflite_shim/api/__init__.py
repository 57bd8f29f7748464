"""What stands behind the promised modules at the top of the package."""
