"""The default stop words: English function words, which say nothing about a subject or a verdict.

Negations and words of absence, amount, direction or contrast are not here, because a label often
turns on them: not, no, never, without, few, too, up, down, against, but. Nor are function words
that spell a common content word: can, may, will, mine, us, am.
"""

_ARTICLES = "a an the this that these those each such"
_PRONOUNS = """
    i me my myself we our ours ourselves you your yours yourself yourselves he him his himself
    she her hers herself it its itself they them their theirs themselves
    who whom whose which what when where why how there here
"""
_AUXILIARIES = """
    is are was were be been being have has had having do does did doing shall should would could
"""
_CONTRACTIONS = """
    i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he's he'd he'll
    she's she'd she'll it's it'd it'll they're they've they'd they'll
    that's there's here's what's who's let's
"""
_PREPOSITIONS = """
    about across along among at between by during for from in into of on onto per through to
    toward towards upon via with within
"""
_CONJUNCTIONS = "also and as because if or so than then thus whether while"

ENGLISH = tuple(
    sorted(
        f"{_ARTICLES} {_PRONOUNS} {_AUXILIARIES} {_CONTRACTIONS} {_PREPOSITIONS} "
        f"{_CONJUNCTIONS}".split()
    )
)
