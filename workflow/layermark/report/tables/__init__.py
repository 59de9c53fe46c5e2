"""One file a table. Each `draw` gives None where the results have nothing to show."""
