"""The nouns that everything else speaks: layer, case, run and result."""
