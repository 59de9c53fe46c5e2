"""Code that several backends use. No backend imports another."""
