"""Group terms and smooths: the terms of `glm` whose coefficients have learned scales."""
