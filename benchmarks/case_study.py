"""The case study of Hughes et al. on the hospital stays: a start from Gibbs LDA, against K."""

from pathlib import Path

import pczoo
from benchmarks import corpora
from pczoo import plots


def main() -> None:
    """Print the scores at each K and the anchor words, and draw their Figure 1."""
    parser = corpora.parser(__doc__)
    parser.add_argument("--figure", type=Path, help="where to save the figure")
    options = parser.parse_args()
    train, test = corpora.hospital(options.data)
    test = test.take(slice(None, None, 2))
    linear = pczoo.LinearBaseline(random_state=0).fit(train)
    results = {}
    for n_topics in 10, 25, 50:
        gibbs = pczoo.gibbs_topics(train, n_topics, random_state=0)
        model = pczoo.PCSLDA(init=gibbs, random_state=0, verbose=False).fit(train)
        models = {
            "Gibbs LDA": pczoo.LDA(init=gibbs, max_epochs=0, random_state=0, verbose=False).fit(
                train
            ),
            "PC-sLDA from Gibbs": model,
            "PC-sLDA": pczoo.PCSLDA(n_topics=n_topics, random_state=0, verbose=False).fit(train),
            "Linear (TF-IDF)": linear,
        }
        results[n_topics] = pczoo.compare(models, test, n_samples=64, integrated=False)
        corpora.show(f"K={n_topics}", results[n_topics].table[["auc", "word_nll"]])
    for topic, row in pczoo.topic_table(model, n_words=4).nlargest(3, "effect[died]").iterrows():
        print(f"Topic {topic}, effect on death {row['effect[died]']:+.3f}: {row['anchor_words']}")
    if options.figure:
        plots.against_topics(results).savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
