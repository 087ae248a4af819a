"""Changing what a model was taught: the log of lessons, undoing, merging and repeats."""
