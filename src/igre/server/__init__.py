"""The HTTP API and the teaching page. They need the `serve` extra."""
