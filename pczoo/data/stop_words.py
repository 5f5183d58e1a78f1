"""The default stop words: English function words, which say nothing about a subject or a verdict.

Negations and words of absence, amount, direction or contrast are not here, because a label often
turns on them: not, no, never, without, few, too, up, down, against, but. Nor are function words
that spell a common content word: can, may, will, mine, us, am.
"""

from collections.abc import Mapping

ILL_FITTING = 0.1
"""A list that suits running text removes several times this part of its tokens."""
FEWEST_TOKENS = 30
"""With fewer, a text shows too little of its language."""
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


KEPT = {
    "ar": "لا لم لن ليس ليست ما غير دون بدون لكن",
    "bg": "не ни нито никога нищо никой без няма но добре добър",
    "ca": "no ni mai cap res ningú sense tampoc però bé",
    "cs": "ne ani není nejsou nikdy nic nikdo bez ale dobře dobrý",
    "da": "ikke ej nej ingen intet aldrig uden hverken men god godt",
    "de": "nicht nichts nein kein keine keinem keinen keiner keines nie niemals niemand ohne weder "
    "aber gut gute guter gutes besser besten schlecht",
    "el": "δε δεν μη μην όχι οχι ούτε ουτε ποτέ ποτε τίποτα τιποτα χωρίς χωρις αλλά αλλα καλά καλα",
    "es": "no ni nunca jamás nada nadie ningún ninguna ningunas ninguno ningunos sin tampoco pero "
    "bien buen buena buenas bueno buenos mal mejor peor",
    "fi": "ei en et emme ette eivät eikä ilman koskaan mitään mutta hyvä hyvin",
    "fr": "ne pas non ni jamais rien personne aucun aucune aucuns nul sans mais bien bon",
    "he": "לא אין אל בלי ללא אף אבל",
    "hi": "न ना नहीं नहिं मत बिना लेकिन",
    "hu": "ne nem sem se soha nincs nincsen semmi senki nélkül de jó jól",
    "id": "tidak tak tidakkah tidaklah bukan bukanlah belum belumlah jangan janganlah tanpa kurang "
    "tapi tetapi baik",
    "it": "no non né mai niente nulla nessun nessuna nessuno senza neanche nemmeno neppure ma bene "
    "buono male meglio peggio",
    "ja": "ない なく なかっ ず ぬ ません しかし",
    "ko": "안 못 아니 아니다 없다 않다 하지만",
    "ms": "tidak tak bukan belum jangan tanpa tiada tetapi baik",
    "nl": "niet niets nee geen nooit niemand noch zonder maar goed",
    "no": "ikke ikkje nei ingen ingi aldri uten men god bra",
    "pl": "nie ani nigdy nic nikt bez żaden żadna żadne żadnych ale dobrze",
    "pt": "não nao nem nunca jamais nada ninguém nenhum nenhuma sem mas bem bom boa mal",
    "ro": "nu nici niciodată nimic nimeni fără fara dar bine",
    "ru": "не нет ни никогда ничего никто нельзя без но хорошо лучше",
    "sv": "inte icke ej nej ingen inget inga ingenting aldrig utan men bra god",
    "th": "ไม่ มิ ไร้ แต่ ดี",
    "tr": "değil yok hayır hiç hiçbir asla olmaz ama iyi",
    "uk": "не ні немає ніколи нічого ніхто без але добре",
    "vi": "không chưa chẳng đừng nhưng",
    "zh": "不 不是 不会 不能 不要 没 没有 无 未 非 别 但 但是 好",
}
"""The languages on offer, each with the words of negation, contrast and verdict that are kept.

The other words are those of the stopwords-iso collection. These lists of exceptions are pczoo's.
"""


def stop_words_of(language: str) -> tuple[str, ...]:
    """The stop words of "english", or of the language with this ISO 639-1 code."""
    if language in ("english", "en"):
        return ENGLISH
    if language not in KEPT:
        raise ValueError(
            f"stop_words must be a list of words, None, 'english' or one of {', '.join(KEPT)}, but "
            f"is {language!r}."
        )
    from stopwordsiso import stopwords

    return tuple(sorted(stopwords(language) - set(KEPT[language].split())))


def better_language(counts: Mapping[str, float], n_removed: float) -> str | None:
    """The language whose stop words are plainly the commonest of the words that were left."""
    total = sum(counts.values()) + n_removed
    if total < FEWEST_TOKENS or n_removed > ILL_FITTING * total:
        return None
    covered = {
        language: sum(
            counts.get(w, 0) for w in stop_words_of(language) if len(w) > 1 or not w.isascii()
        )
        for language in KEPT
    }
    best = max(covered, key=covered.__getitem__)
    return best if covered[best] > 2 * ILL_FITTING * total else None
