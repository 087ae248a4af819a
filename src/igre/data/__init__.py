"""Readers for images, folders, CSV lists, embeddings files and attribute tables."""
