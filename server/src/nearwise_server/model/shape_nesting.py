"""GEOS parses by recursion with no limit, so deep enough nesting would crash the process."""

import re
import struct

_MAX_DEPTH = 64
_BRACKET = re.compile(r'(?s)"(?:[^"\\]|\\.)*+"?|[()\[\]{}]')

_POINT, _LINE, _POLYGON, _ARC = 1, 2, 3, 8
_HAS_Z, _HAS_M, _HAS_SRID = 1 << 31, 1 << 30, 1 << 29
# A byte order, a type and a count of members.
_LEAST_LEVEL_BYTES = 9
_WORDS = struct.Struct(">I"), struct.Struct("<I")


def is_shallow_text(text: str) -> bool:
    """For WKT and GeoJSON. Brackets within JSON's strings close nothing."""
    if text.count("(") + text.count("[") + text.count("{") <= _MAX_DEPTH:
        return True
    depth = 0
    for found in _BRACKET.finditer(text):
        mark = text[found.start()]
        depth += (mark in "([{") - (mark in ")]}")
        if depth > _MAX_DEPTH:
            return False
    return True


def is_shallow_wkb(wkb: bytes) -> bool:
    """False too for WKB that cannot be followed to its end."""
    if len(wkb) <= _MAX_DEPTH * _LEAST_LEVEL_BYTES:
        return True
    # How many members are yet to come at each level.
    pending, at = [1], 0
    try:
        while 0 < len(pending) <= _MAX_DEPTH:
            if pending[-1]:
                pending[-1] -= 1
                at, members = _read_level(wkb, at)
                pending.append(members)
            else:
                pending.pop()
    except IndexError, struct.error:
        return False
    return not pending


def _read_level(wkb: bytes, at: int) -> tuple[int, int]:
    """Where the next geometry starts, and how many members this one has."""
    word = _WORDS[wkb[at]].unpack_from
    (code,) = word(wkb, at + 1)
    at += 9 if code & _HAS_SRID else 5
    # ISO marks Z and M in the thousands, and PostGIS in the highest bits.
    thousands, kind = divmod(code & 0xFFFF, 1000)
    has_z = thousands in (1, 3) or bool(code & _HAS_Z)
    has_m = thousands in (2, 3) or bool(code & _HAS_M)
    vertex_bytes = 8 * (2 + has_z + has_m)
    if kind == _POINT:
        return at + vertex_bytes, 0
    (count,) = word(wkb, at)
    at += 4
    if kind in (_LINE, _ARC):
        return at + count * vertex_bytes, 0
    if kind != _POLYGON:
        return at, count
    for _ in range(count):
        at += 4 + word(wkb, at)[0] * vertex_bytes
    return at, 0
