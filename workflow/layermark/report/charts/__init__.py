"""Kinds of chart. They know how to stay legible, and nothing of layers."""
