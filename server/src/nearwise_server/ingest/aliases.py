"""Extra words for features, so that "coffee" finds a cafe."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nearwise_server.model.errors import UserError, quoted
from nearwise_server.text.analyzer import feature_words


def _words(text: str) -> frozenset[str]:
    return frozenset(feature_words(text))


class Aliases:
    """Rules that add words for a tag (`key=value`), or for words already in the text."""

    def __init__(self) -> None:
        self._by_tag: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._by_words: list[tuple[frozenset[str], str, frozenset[str]]] = []

    @staticmethod
    def load(rules: Sequence[str], path: str) -> Aliases:
        """The rules of the table of kinds, and those in the user's file."""
        aliases = Aliases()
        for rule in rules:
            aliases._add_rule(rule, "an alias in --kinds")
        if path:
            aliases._read(Path(path))
        return aliases

    def __bool__(self) -> bool:
        return bool(self._by_words or self._by_tag)

    def has_key(self, key: str) -> bool:
        return key.casefold() in self._by_tag

    def of_tag(self, key: str, value: str) -> str | None:
        rules = self._by_tag[key.casefold()]
        items = (item.strip() for item in value.casefold().split(";"))
        return " ".join(alias for item in items for alias in rules.get(item, ())) or None

    def extend(self, text: str, implied: str) -> str:
        """Add the words `implied` by tags, then aliases, but never one that is already there."""
        present, known = set(_words(text)), -1
        rules = [
            (frozenset[str](), word, _words(word)) for word in implied.split()
        ] + self._by_words
        while known < len(present):
            known = len(present)
            for needed, alias, words in rules:
                if needed <= present and not words <= present:
                    text = f"{text} {alias}".lstrip()
                    present |= words
        return text

    def _read(self, path: Path) -> None:
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise UserError(f"--aliases {path} must be a readable UTF-8 file: {error}") from error
        for number, line in enumerate(lines, start=1):
            if rule := line.partition("#")[0].strip():
                self._add_rule(rule, f"--aliases {path}: line {number}")

    def _add_rule(self, rule: str, place: str) -> None:
        left, arrow, right = rule.partition("<->" if "<->" in rule else "->")
        causes, additions = left.split(","), right.split(",")
        if not all(map(_words, causes + additions)):
            raise UserError(
                f"{place} is {quoted(rule)};"
                " it must be like 'subway -> metro, tube' or 'cafe <-> coffee'"
            )
        self._add(causes, additions)
        if arrow == "<->":
            self._add(additions, causes)

    def _add(self, causes: list[str], additions: list[str]) -> None:
        for cause in causes:
            key, is_tag, value = map(str.strip, cause.casefold().partition("="))
            for alias in map(str.strip, additions):
                if is_tag:
                    self._by_tag[key][value].append(alias)
                else:
                    self._by_words.append((_words(cause), alias, _words(alias)))
