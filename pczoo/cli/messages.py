"""Notes and errors for the terminal, with options spelled as the command spells them."""

import re
import sys

OPTIONS = {
    "n_topics": "--topics",
    "random_state": "--seed",
    "ngram_range": "--ngrams",
    "documents": "--documents-in",
    "keep": "--group",
    "groups": "--group",
}
"""Python's names whose option is not simply the name with hyphens."""
ANYWHERE = (
    "n_topics|random_state|ngram_range|token_pattern|min_docs|min_tokens|test_size|label_weight"
    "|max_label_loss|max_time"
)
WITH_EQUALS = (
    "task|encoding|decimal|id|count|ignore|also_count|outcomes|covariates|labels_as_typed"
    "|new_documents|documents|keep|batch|groups|layer|descriptions|stop_words"
)
MENTION = re.compile(
    rf"""(?<!\w)'[^']*'(?!\w)|(?<![\w/-])(?:(?P<name>{ANYWHERE})\b=?|(?P<set>{WITH_EQUALS})=(?:True|'(?P<value>[^']*)')?)"""
)
"""A setting's name, with any value. Quoted text is the user's own, and is matched to pass it by."""


def _as_option(mention: re.Match[str]) -> str:
    name = mention["name"] or mention["set"]
    if name is None:
        return mention[0]
    option, value = OPTIONS.get(name, f"--{name.replace('_', '-')}"), mention["value"]
    if value is not None:
        return f"{option} {value if value[:1].isalnum() and ' ' not in value else repr(value)}"
    return f"{option} " if mention["name"] and mention[0].endswith("=") else option


def spelled(message: object) -> str:
    """A message of the library's, in the command's terms."""
    return MENTION.sub(_as_option, str(message))


def say(message: object) -> None:
    """Print to stderr, since results go to files or to stdout."""
    print(spelled(message), file=sys.stderr)
