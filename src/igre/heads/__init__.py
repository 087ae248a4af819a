"""From an embedding to scores, confidence and "unknown". Every head is plain arrays."""
