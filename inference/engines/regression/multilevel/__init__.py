"""Collapsed Gibbs sampling for regressions with group terms and smooths."""
