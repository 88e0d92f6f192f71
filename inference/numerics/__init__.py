"""Compiled building blocks that the kernels share."""
