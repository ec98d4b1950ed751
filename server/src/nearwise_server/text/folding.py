"""Folds the ways to write a character into one: case, width, accents and letter variants."""

from unicodedata import normalize

import regex

APOSTROPHES = "'’‘ʼ`´＇׳"
# Invisible characters other than the zero-width space that parts Thai words, the stroke that
# stretches Arabic, and the mark in Hebrew acronyms.
IGNORED = r"[\p{Default_Ignorable_Code_Point}--\u200b]\u0640\u05f4"

_apostrophes = regex.compile(f"[{APOSTROPHES}]")
_ignored = regex.compile(f"[{IGNORED}]", regex.V1)
_accents = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{M}+")
# Normalising takes quadratic time in a run of marks. No language needs over 30 (Unicode's UAX 15).
_MARK = r"[\p{M}\uff9e\uff9f]"
_excess_marks = regex.compile(f"({_MARK}{{30}}){_MARK}+")
# Normalising keeps the GIL, so a long text goes in pieces. No letter is parted from its marks.
_PIECE_CHARACTERS = 4096
_JOINING = r"[\p{M}\uff9e\uff9f\u1160-\u11ff\u3130-\u318f\uffa0-\uffdc]"
_pieces = regex.compile(f"(?s).{{1,{_PIECE_CHARACTERS}}}{_JOINING}{{0,64}}")
# Variants that Unicode does not decompose.
_VARIANTS = (
    str.maketrans("øłđħı\N{HYPHEN}", "oldhi-")
    | str.maketrans({"æ": "ae", "œ": "oe"})
    # Alef wasla, alef maksura, teh marbuta, and the Persian yeh and kaf.
    | str.maketrans("\u0671\u0649\u0629\u06cc\u06a9", "\u0627\u064a\u0647\u064a\u0643")
    | {zero + digit: str(digit) for zero in (0x660, 0x6F0) for digit in range(10)}
)


def fold(text: str) -> str:
    """Every apostrophe comes out as the ASCII one."""
    if text.isascii():
        return text.lower().replace("`", "'")
    # This comes first, because NFKC turns the acute used as an apostrophe into a space.
    text = _apostrophes.sub("'", _ignored.sub("", text))
    text = _excess_marks.sub(r"\1", text)
    if len(text) <= _PIECE_CHARACTERS:
        return _normalised(text)
    return "".join([_normalised(piece) for piece in _pieces.findall(text)])


def _normalised(text: str) -> str:
    folded = normalize("NFKC", text).casefold()
    if folded.isascii():
        return folded
    return normalize("NFC", _accents.sub("", normalize("NFD", folded))).translate(_VARIANTS)
