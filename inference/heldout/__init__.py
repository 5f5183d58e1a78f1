"""Estimators of  log p(x | φ, α) = log ∫ p(x | π, φ) Dirichlet(π; α) dπ,  one a file.

Each is a function ``estimate(bag, prior, key, settings)`` of one padded document. It returns
a vector of logarithms of estimates of p(x): a single one if it is deterministic, and otherwise
independent and unbiased ones. `driver` batches the documents and combines the estimates.
"""
