"""Every number that steers a fit. `python -m benchmarks.ablation` measures what each rule gains."""

from dataclasses import dataclass

import numpy as np

from pczoo.arrays import Matrix
from pczoo.limits import MAX_TOPICS


@dataclass(frozen=True)
class Recipe:
    """The numbers, in the order in which a fit uses them. They are no part of the public API."""

    fewest_topics: int = 25
    """K is at least this, unless the user sets it."""
    spare_topics: int = 50
    """K is twice the number of outputs plus 10, but exceeds that number by at most this."""
    alphas: tuple[float, float] = (0.1, 0.25)
    """α rises from the first of these to the second as the documents get longer."""
    tokens_an_alpha: float = 150
    """Within those bounds, α is the mean length of a document divided by this."""
    topic_prior: float = 0.1
    """The pseudo-count of each word in each topic."""
    weight_a_document: float = 50.0
    """λ is this, plus the part that grows with the length of a document."""
    weight_a_token: float = 0.5
    """That part is this for each token, so that the labels weigh half as much as the words."""
    ridge_sample: int = 4000
    """PC-linear chooses its C on at most this many documents."""
    batch_prior: float = 20.0
    """A batch's factor on a word has a Gamma prior of this shape and rate."""
    batch_rounds: int = 4
    """The batches' factors and the label-free topics are fitted in turn this many times."""
    bursty_below: float = 1 / 3
    """Counts are bursty if they are worth less than this fraction of their tokens."""
    sample_size: int = 40_000
    """Work outside the epochs, such as building a start, takes at most this many documents."""

    guess_shape: float = 10.0
    """Free topics begin as the unigram times Gamma noise of this shape, and later down to 1."""
    small_work: float = 1e6
    """A problem with n times fewer non-zeros × topics than this gets an effort of n, up to 8."""
    seed_weight: float = 0.5
    """A seed word's pseudo-count is this fraction of its count in the corpus."""
    svd_rank: int = 50
    """Blank labels are guessed, for the start alone, from this many singular vectors."""
    ridge: float = 3.0
    """The penalty of the regression that finds each word's effect on a label."""
    threshold: float = 1.0
    """A word enters a planted topic by as much as its z-score with the label passes this."""
    labels_a_power: float = 1000
    """Its effect is raised to the power √min(labels / this, outputs), between 1 and 3."""
    topics_for_both_signs: float = 4
    """With this many topics for each label, the words against it are planted too."""
    planted_share: float = 0.8
    """At most this fraction of the topics is planted."""
    same_direction: float = 0.7
    """A topic is not planted if it has this Bhattacharyya overlap with one that is."""
    unigram_share: float = 0.2
    """A planted topic is mixed with the unigram, or else it would attract every rare word."""
    head_scale: float = 3.0
    """The scale of the prior on η, for a head that is fitted to fixed shares."""

    topic_step: float = 0.12
    """Adam's step size for the logits of the topics."""
    step: float = 0.06
    """Adam's step size for every other param."""
    warm_up: float = 24
    """Steps grow to those sizes over this many batches, since Adam's first ones follow noise."""
    averaging: float = 3.0
    """The params are an average over the run, in which step t has a weight of t^(this − 1)."""
    few_labels: float = 0.25
    """With labels on less than this part of the documents, the planted start races alone."""
    patience: int = 2
    """A candidate's recent gain is its rise over this many epochs, or the effort if more."""
    least_gain: float = 0.04
    """It stops when that is less than this fraction of its total gain on held-out documents."""
    tolerance: float = 4e-4
    """It also stops when that is less than this fraction of the objective."""
    horizon: float = 3.0
    """It is dropped if it would trail when it and the leader had gained that this many times."""

    factor_scale: float = 10.0
    """The scale of the prior on the calibration's factor. Separable labels would have no limit."""
    shift_scale: float = 0.3
    """The scale of the prior on each output's own shift."""
    evidence: float = 0.5
    """A held-out label counts for this, since it also helped to choose and to train the models."""
    far_shorter: float = 0.8
    """A document is short below this fraction of the first percentile of the training lengths."""
    calibration_sample: int = 600
    """Each short length is calibrated on at most this many thinned documents."""
    leak_errors: float = 2.0
    """Given topics have seen the labels if they beat our starts by this many standard errors."""

    just_met: float = 0.85
    """A training loss between this fraction of ε and ε itself ends the search for λ."""
    stride: float = 8.0
    """Until ε is bracketed, each try multiplies or divides λ by this."""

    def n_topics(self, n_outputs: int) -> int:
        """The default K, with room for a planted topic for each output and for themes too."""
        wanted = n_outputs + min(n_outputs + 10, self.spare_topics)
        return int(np.clip(wanted, self.fewest_topics, MAX_TOPICS))

    def alpha(self, mean_tokens: float) -> float:
        """The default α. A firmer prior predicts better, but short documents need a sparse one."""
        return float(np.clip(mean_tokens / self.tokens_an_alpha, *self.alphas))

    def label_weight(self, mean_tokens: float, labels: Matrix) -> float:
        """The default λ, at which the labelled documents make up for those with no label."""
        labelled_share = 1 - np.isnan(labels).all(axis=1).mean()
        return float((self.weight_a_document + self.weight_a_token * mean_tokens) / labelled_share)
