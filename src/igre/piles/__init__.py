"""Grouping, sorting and checking a user's photos, and writing their folders."""
