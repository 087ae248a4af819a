"""Class-conditional models of embeddings: all that a model remembers."""
