"""Inputs, tolerances, and the check of a kernel's outputs against float64."""
