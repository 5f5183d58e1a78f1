"""What each model and each score is, for a reader who has not met them."""

from typing import Any

from pczoo.estimator.baseline import LinearBaseline

MODELS = {
    "LDA": "Topics from the words alone. A regression on their shares is fitted afterwards.",
    "SLDA": "Supervised LDA: the label is one more observation beside a document's words.",
    "PowerSLDA": "sLDA with each label counted many times, and in view while the topics are "
    "trained.",
    "MedLDA": "Like Power-sLDA, with a margin in place of the label's likelihood.",
    "BPSLDA": "Topics trained only to predict the label. Nothing asks them to describe the words.",
    "PCSLDA": "Prediction-constrained sLDA: topics that describe the words, and must predict the "
    "label without seeing it.",
    "PCLinear": "Topics that describe the words, and predict from each word's own topics, as a "
    "linear model would.",
}
REFERENCES = {
    "Base rate": "Knows no word, and predicts the training average for every document.",
    "Covariates alone": "Knows no word, and predicts from the covariates.",
}
SCORES = {
    "label_nll": (
        "Label loss",
        "Minus the log probability given to the true outcome, in nats. It punishes confident "
        "errors.",
    ),
    "auc": (
        "AUC",
        "The chance that a positive is ranked above a negative, averaged over the labels or "
        "classes. 0.5 is chance.",
    ),
    "average_precision": ("Average precision", "The area under the curve of precision and recall."),
    "accuracy": ("Accuracy", "The part of the documents whose every label is predicted rightly."),
    "f1": ("F1", "The harmonic mean of precision and recall."),
    "r2": ("R²", "The part of the outcome's variance that the predictions explain."),
    "rmse": ("RMSE", "The root mean squared error, in the outcome's own units."),
    "concordance": (
        "Concordance",
        "Of two documents, the chance that the one with the earlier event has the higher predicted "
        "risk. 0.5 is chance.",
    ),
    "word_nll": (
        "Word loss",
        "Minus the log probability of the test words, in nats a token: how well the topics "
        "describe the documents.",
    ),
}
"""The scores of the main table, in its order, each with its heading and its meaning."""


def about_model(model: Any) -> str:
    """A sentence on what a fitted model is."""
    if isinstance(model, LinearBaseline):
        features = "TF-IDF weights" if model.features == "tfidf" else "counts"
        return f"A tuned linear model on the words' {features}. It has no topics."
    name = getattr(model, "variant_name", type(model).__name__)
    return MODELS.get(name, f"A model of the class {name}, supplied by the author of this report.")
