"""What a fit says of one predictor, on the scale of the response."""
