"""One file a figure. Each `draw` gives None where the results have nothing to show."""
