"""Mixtures whose weights depend on a group, a time, or the state before."""
