"""The table of kinds: the built-in files, and a user's own merged in."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from nearwise_server.cache_folder import (
    built_once,
    cache_folder,
    libraries_version,
    sources_version,
)
from nearwise_server.kinds.definitions import Definitions, parse
from nearwise_server.model.errors import UserError, quoted
from nearwise_server.model.escaping import printable
from nearwise_server.text.analyzer import wish_words

_FOLDER = Path(__file__).with_name("table")
# The analyser never leaves this in a word.
KIND_MARK = "#"
# The token that every feature has, for a wish with no keywords. It ends the vocabulary.
EVERY_FEATURE = KIND_MARK
_MOST_BYTES = 4 << 20
_MOST_KINDS = 5_000


def kind_token(kind_id: str) -> str:
    """What stands for a kind among the words of an inverted file."""
    return KIND_MARK + kind_id


def key_of(phrase: str) -> str:
    """Its analysed words, joined, so that "night club" and "nightclub" are one phrase."""
    return "".join([word for word, _ in wish_words(phrase)])


class KindTable:
    """Get one from `load_table` or `table_with`, which keep it."""

    def __init__(self, additions: str):
        # The text of the user's file, which is all that tells one table from another.
        self.additions = additions
        own, merged = parse(additions), Definitions()
        documents, phrases = compiled("files", _built_in)
        for document in (*documents, own):
            merged.add(document)
        self.definitions = merged.kinds
        if len(merged.kinds) > _MOST_KINDS:
            raise UserError(f"there must be at most {_MOST_KINDS:,} kinds")
        self._broader = merged.broader()
        self.fillers, self.ors, self.nots, self.opinions, self.catch_alls = (
            frozenset(map(key_of, merged.language[name]))
            for name in ("filler", "or", "not", "opinions", "catch_all")
        )
        self.small_words = self.fillers | self.ors | self.nots
        # From a phrase's key to its kind. A user's meaning wins over the built-in one.
        self.phrases: Mapping[str, str] = phrases | _own_phrases(own)
        self.aliases = merged.language["aliases"]
        self.streets = frozenset(map(key_of, merged.language["streets"]))
        self.trades = tuple(map(key_of, merged.language["trades"]))
        self.compound_heads = list(map(key_of, merged.language["compound_heads"]))
        rules = [(kind, rule) for kind in self.definitions.values() for rule in kind.tags]
        self.tag_keys = frozenset(test.key for _, rule in rules for test in rule)
        # The tags that make an element of OpenStreetMap a feature.
        self.loading_rules = [rule for kind, rule in rules if kind.load and not kind.facility]

    def broader(self, kind_id: str) -> frozenset[str]:
        """Every kind above this one, however far."""
        return self._broader[kind_id]


@lru_cache(8)
def table_with(additions: str) -> KindTable:
    return KindTable(additions) if additions else compiled("table", lambda: KindTable(""))


def compiled[T](name: str, build: Callable[[], T]) -> T:
    """Something made from the built-in table alone, which is kept beside the compiled kernels."""
    version = sources_version("kinds", "text", "kernel"), libraries_version()
    return built_once(cache_folder() / "kernels" / "-".join(["kinds", name, *version]), build)


def load_table(path: str = "") -> KindTable:
    """The built-in table, with the user's file if there is one."""
    if not path:
        return table_with("")
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise UserError(f"it must be at most {_MOST_BYTES >> 20} MiB")
        return table_with(content.decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = f"it must be a readable UTF-8 file ({getattr(error, 'strerror', None) or error})"
    except UserError as error:
        cause = str(error)
    raise UserError(printable(f"--kinds {path}: {cause}"), field="kinds")


def _built_in() -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The files and their phrases. English comes first, and the other languages after it."""
    paths = sorted(_FOLDER.rglob("*.toml"), key=lambda path: (len(path.parts), path))
    documents = [parse(path.read_text(encoding="utf-8")) for path in paths]
    phrases: dict[str, str] = {}
    for document in documents:
        for kind_id, section in document.items():
            for phrase in section.get("phrases", ()):
                phrases.setdefault(key_of(phrase), kind_id)
    return documents, phrases


def _own_phrases(document: dict[str, Any]) -> dict[str, str]:
    phrases: dict[str, str] = {}
    for kind_id, section in document.items():
        for phrase in section.get("phrases", ()):
            if not (key := key_of(phrase)):
                raise UserError(f"[{kind_id}] has the phrase {quoted(phrase)}, which has no word")
            if phrases.setdefault(key, kind_id) != kind_id:
                raise UserError(
                    f"the phrase {quoted(phrase)} is under [{phrases[key]}] and [{kind_id}];"
                    " it must name one kind"
                )
    return phrases
