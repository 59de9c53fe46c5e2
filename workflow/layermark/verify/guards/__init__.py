"""Guards for a user's kernel, against mistakes and shortcuts that would make it look faster.

A vendor's kernel is timed on one set of inputs, and its first and last outputs are verified. A
user's kernel could remember those outputs, so no two of its timed calls have the same inputs, and
the fastest of them is verified too. These are checks, not a sandbox.
"""
