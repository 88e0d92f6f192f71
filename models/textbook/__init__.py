"""Two small models whose answers are known, for learning and for testing samplers."""
