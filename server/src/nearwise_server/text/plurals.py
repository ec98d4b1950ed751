"""Folds English plurals. No stemmer: one that merges "parking" into "park" ruins both."""

_NOT_PLURAL = {"christmas", "lens", "news", "series", "species"}

# Singulars whose plural the rules below would fold wrongly, or not at all.
_ADDS_S = """
    auntie boulangerie brasserie brioche brownie cache charcuterie cookie creche creperie deli
    foodie fromagerie hoodie kiwi menu movie niche patisserie quiche rotisserie safari ski
    smoothie sushi taxi veggie zombie
"""
_ADDS_ES = "bus campus circus gas hero lens mango minibus potato tomato trolleybus volcano"
_EXCEPTIONS = {word + "s": word for word in _ADDS_S.split()} | {
    word + "es": word for word in _ADDS_ES.split()
}


def singular(word: str) -> str:
    if not word.endswith("s") or len(word) < 4 or not (word.isascii() and word.isalpha()):
        return word
    if word in _EXCEPTIONS:
        return _EXCEPTIONS[word]
    if word in _NOT_PLURAL or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    return word[:-1]
