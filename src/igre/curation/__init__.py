"""Grouping unlabelled embeddings and checking labels. It sees arrays only."""
