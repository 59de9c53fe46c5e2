"""Figures, tables and a page from results folders. Nothing here measures."""
