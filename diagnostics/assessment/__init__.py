"""Whether a model suits its data: posterior predictive checks."""
