"""From a file to code: the model, its interface, its packed weights and its compiled variants."""
