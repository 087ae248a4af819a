"""The model file: its format, its history, its lock and the commit of a change."""
