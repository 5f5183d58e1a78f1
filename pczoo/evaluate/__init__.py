"""Score fitted models, and fit the baselines that they answer to."""
