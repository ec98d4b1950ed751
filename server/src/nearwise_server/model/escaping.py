"""Keeping users' text from acting as anything but text."""

import json
import re

# How a cell that a spreadsheet would run begins. Apostrophes count so that escaping can be undone.
FORMULA = r"'*[=+\-@\t\r]"
_FORMULA = re.compile(FORMULA)
# Control codes, line separators, and the marks that reorder the rest of a line.
CONTROL = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
_CONTROL = re.compile(CONTROL)


def printable(text: str) -> str:
    """One line that a terminal will only show."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def inert_cell[Cell](value: Cell) -> Cell | str:
    """A CSV cell that a spreadsheet will not take for a formula. Numbers keep their minus."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def json_text(value: object) -> str:
    """One line of JSON that is readable in any script and safe in a terminal."""
    text = json.dumps(value, ensure_ascii=False)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
