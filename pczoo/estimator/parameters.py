"""The description of the estimators' parameters, which each of them shows under `help`."""

from inspect import cleandoc
from textwrap import dedent

SHARED = """
    n_topics : int, optional
        K. By default as many as `init` has, or else 25, or more for 8 or more classes or labels.
    alpha : float, (topics,) or "auto", optional
        The concentration of the Dirichlet prior on each document's shares. By default from 0.1 to
        0.25, by the length of the documents. "auto" learns one for each topic, from the words.
    topic_prior : float or "auto"
        That of the prior on each topic. By default 0.1.
    task : {"classification", "regression", "ordinal", "count", "survival"}
        What `y` holds. Classes may be binary, multiclass, or a matrix of binary labels.
    head : pczoo.models.Head, optional
        A kind of label of your own, in place of `task`.
    link : {"auto", "linear", "sqrt"}
        Whether the scores are π · η, or √π · η + b. "auto" takes the root, except in train mode.
    word_term : {"left_out", "map"}
        What the objective gains for the words. "map" is the paper's W(π̂).
    word_model : {"auto", "multinomial", "bursty"} or pczoo.models.WordModel
        "auto" is bursty for deep counts, such as reads of microbes, and multinomial for text.
    init : {"auto", "lda", "contrast", "gibbs"}, topic matrix or fitted model
        Where training starts. "auto" tries "lda" and "contrast", and keeps the one that is better
        by this model's own objective, or "contrast" where labels are too few to tell. With "lda" no
        topic is planted, so all are themes. Given topics keep their numbers. A fitted model's words
        are matched by name, and new ones are taken in.
    seed_words : dict, optional
        Words for some topics to grow around, by the topic's name. Those topics come first.
    solver : {"newton", "unrolled"} or pczoo.models.Embedder
        What finds the embeddings. "unrolled" is the method of Hughes et al., and is slower.
    thinning : float
        The chance that a training step drops each token, which guards against overfitting. It
        applies, under early stopping, to the models that train in predict mode on a label.
    early_stopping : bool
        Choose the start, the number of epochs and the scale of the scores on held-out documents,
        then train on all. If False, train until the training objective levels off.
    max_epochs : int
        With 0, given topics stay frozen and only a label head is fitted.
    max_time : float, optional
        Seconds after which to stop training, and return the best model so far.
    n_devices : int
        How many JAX devices share each step, or -1 for all.
    verbose : bool
        Show progress, in a terminal or a notebook.
    random_state : int, RandomState or None
"""

OPTIONAL = {
    "label_weight": """\
    label_weight : float or "auto"
        λ. By default it grows with the length of the documents, and as fewer are labelled.
""",
    "max_label_loss": """\
    max_label_loss : float, optional
        ε, in nats a label, in place of `label_weight`: find the λ at which the training loss, in
        the mode that the model trains in, just meets it.
""",
}
ATTRIBUTES = """
    Attributes
    ----------
    components_ : (topics, words)
        φ. Rows sum to one.
    coef_, intercept_ : (outputs, topics), (outputs,)
        The scores are ``link(transform(X)) @ coef_.T + intercept_``, in logits or in the units of
        a real label. For a margin model `coef_` is the margin's, and `calibrated_coef_` the
        scores'. For `PCLinear` they multiply its own features, and a variant that records its
        own scores has neither.
    covariate_coef_ : DataFrame
        The weights of the coded covariates. Those of quantities are for one standard deviation.
    params_ : dict
        Every ``numpyro.param`` of the objective, by name.
    calibration_
        The `factor` and `shift` that take the objective's scores to the model's.
    head_ : pczoo.models.Head
    alpha_, concentration_, label_weight_
        α; s, or None for the multinomial; and λ, or 1 for a model that has none.
    noise_scale_ : (outputs,)
        For regression, the predictive standard deviation.
    start_, n_epochs_, converged_, history_, fit_time_
        How training went. `history_` holds the objective of an average document, by epoch.
    topic_prevalence_, word_counts_
        The mean share of each topic, and the total count of each word, in training.
    vocabulary_, descriptions_, reader_settings_
        The words' names if they were given, and what else a `Corpus` knew about them.
    batch_effects_ : DataFrame
        log B, as batches × words, for a model that was fitted with `batch`.
    topic_names_ : list of str
        See `name_topics`.
"""


def described(summary: str | None, parameters: str) -> str:
    """A class's docstring, with its parameters and attributes before any examples."""
    first, heading, rest = cleandoc(summary or "").partition("\nExamples\n")
    sections = dedent(f"    Parameters\n    ----------{parameters}{ATTRIBUTES}")
    return f"{first.rstrip()}\n\n{sections}{heading}{rest}"
