"""Between tokens and logits: the signatures of a language model, their inputs, and the state that they share."""
