"""A study's keys and axes, and the matrix of runs that they expand into."""
