"""Linear, ridge, lasso and logistic regression."""
