"""`pczoo fit`: fit one model to the documents that are not marked as test, and save it."""

from argparse import Namespace

from pczoo.cli import training
from pczoo.cli.messages import say
from pczoo.cli.outputs import check_output
from pczoo.data.corpus import marked_as_test
from pczoo.estimator.model import TopicModel
from pczoo.estimator.zoo import ZOO
from pczoo.interpret.topics import topic_table


def _print_topics(model: TopicModel) -> None:
    table = topic_table(model, n_words=4 if model.descriptions_ else 8)
    print(f"{model}\n\ntopic  share  kind     words")
    for topic, row in table.sort_values("prevalence", ascending=False).iterrows():
        flags = f"  [{row['flags']}]" if row["flags"] else ""
        print(f"{topic:>5}  {row['prevalence']:>5.1%}  {row['kind']:<7}  {row['top_words']}{flags}")


def run(options: Namespace) -> None:
    """Run the command."""
    name = training.model_name(options.model, baselines=False)
    model, settings = ZOO[name](), training.model_settings(options)
    if unused := sorted(settings.keys() - model.get_params().keys()):
        raise ValueError(f"{name} takes no {unused[0]}.")
    corpus = training.training_corpus(options)
    if column := "split" if training.is_split_folder(options) else options.split_column:
        tested = marked_as_test(corpus, column)
        say(f"Leaving out {tested.sum():,} test documents")
        corpus = corpus.take(~tested)
    corpus = corpus.filter(training.min_docs(options), options.min_tokens)
    say(corpus)
    training.checked_head(corpus, options.task, [name])
    check_output(options.out, options)
    model.set_params(init="lda" if options.themes_only else "auto", **settings)
    model.fit(corpus).save(options.out)
    say(f"Wrote {options.out}")
    _print_topics(model)
