"""Folds ae, oe and ue where they may spell an umlaut, so that Mueller is Müller and Muller."""

import re

# An umlaut is followed by a consonant or u, so "blue" and "shoe" stay. Arrow reads this too.
MAYBE_UMLAUT = "[aou]e[b-df-hj-np-tvwxz]|aeu"

# Where the e is a sound of its own: in que, aue, eue and oue, and in these stems.
_KEPT = r"""
    [qaeo]ue | aero | ^aeri | aesth | caesar | phoeni | poe[mt](?!t) | shoe | oever | blue(?![hmt])
    | blueto | gues | fuel(?!l) | cruel | fluen | tuesd | guette | ^suede$ | ^duet | ^citroen
    | ^doer$ | ^coed$ | ^boer$ | ^oem$ | (?<=..)ued$ | [fp]uente | [au]el$ | ^israel | ^[jn]oel
"""
_maybe_umlaut = re.compile(MAYBE_UMLAUT)
_kept_or_umlaut = re.compile(f"({_KEPT})|(?={MAYBE_UMLAUT})(.)e", re.VERBOSE)


def without_umlauts(word: str) -> str:
    if not _maybe_umlaut.search(word):
        return word
    # Spanish and Italian words end so (escuela, paella), and hardly a German one.
    if word.endswith(("a", "o")) and not word.endswith("buero"):
        return word
    return _kept_or_umlaut.sub(r"\1\2", word)
