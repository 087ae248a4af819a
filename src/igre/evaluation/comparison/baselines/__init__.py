"""The methods that igre is compared with, each on frozen embeddings.

docs/benchmark.md says how each differs from the published system. Their default settings are
those that benchmarks/tune.py chooses on held-out training data.
"""
