"""A spec as plain JSON and arrays, and back."""
