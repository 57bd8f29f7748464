"""Recurrent layers: one product for the inputs of all steps, and then one kernel that walks the sequence."""
