"""The benchmark, and the methods that it compares."""
