"""From a model to the changes that are proven to make it faster. `advisor.py` has the steps."""
