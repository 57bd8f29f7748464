"""One converter per TFLite operator. Every module here is loaded by the registry."""
