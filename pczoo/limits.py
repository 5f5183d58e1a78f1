"""The largest problems that pczoo accepts. Each is refused before any memory is spent on it."""

MAX_TOPICS = 2_000
MAX_TOPIC_CELLS = 100_000_000
"""Topics × words. Training keeps a few dozen arrays of this size."""
MAX_SHARE_CELLS = 500_000_000
"""Documents × topics, and documents × outputs."""
MAX_DENSE_CELLS = 100_000_000
"""Rows × columns of a wide table of counts in a file."""
MAX_CLASSES = 2_000
MAX_NGRAM = 10
MAX_COVARIATES = 1_000
"""Coded columns: one for a quantity, and one for each category."""
MAX_COVARIATE_CELLS = 100_000_000
"""Documents × coded covariates. A fit holds several copies of that array."""
FEWEST_ANONYMOUS = 5
"""A saved model names no batch, and no category of a covariate, that fewer documents have."""
MAX_TOKENS = 1e12
"""The tokens of one document."""


def check_size(what: str, size: float, limit: float, remedy: str) -> None:
    """Raise a `ValueError` that names the limit, if `size` is past it."""
    if size > limit:
        raise ValueError(f"{what} is {size:,.0f}, past the limit of {limit:,.0f}. {remedy}")


def check_problem(n_docs: int, n_words: int, n_topics: int) -> None:
    """Refuse a fit that could not be held in memory."""
    check_size("n_topics", n_topics, MAX_TOPICS, "Use fewer topics.")
    remedy = "Use fewer topics, or drop rare words."
    check_size("Topics × words", n_topics * n_words, MAX_TOPIC_CELLS, remedy)
    check_size("Documents × topics", n_docs * n_topics, MAX_SHARE_CELLS, "Fit to a sample.")
