"""The `layermark` command."""
