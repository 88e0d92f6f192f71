"""Gaussian mixtures, their classifier, and the Dirichlet process."""
