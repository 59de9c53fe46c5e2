"""Verified benchmarks of neural-network layers. The public API is `layermark.api`."""

__version__ = "0.5.0"
