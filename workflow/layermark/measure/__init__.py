"""From a run to a stored result: inputs, timing, verification, and the processes that do it."""
