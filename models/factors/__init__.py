"""Factor models: probabilistic PCA, factor analysis and ICA."""
