"""Noticing swapped coordinates that are both in range, which no single file can show."""

import math
from collections.abc import Collection
from itertools import product, starmap

import numpy as np

from nearwise_server.model.rows import Kind, Rows

_APART_DEGREES = 3
_SAMPLE_ROWS = 10_000


def swapped_axes_warnings(collections: Collection[Rows]) -> list[str]:
    by_kind = ([rows for rows in collections if rows.kind is kind] for kind in Kind)
    return list(filter(None, starmap(_warning, product(*by_kind))))


def _warning(objects: Rows, features: Rows) -> str | None:
    """A warning if the two lie far apart, and would lie together with one's axes swapped."""
    if objects.planar or features.planar or not len(objects) or not len(features):
        return None
    here, there = _middle(objects), _middle(features)
    apart = math.dist(here, there)
    if apart < _APART_DEGREES or math.dist(here, there[::-1]) > apart / 5:
        return None
    return (
        f"the objects lie around lat {here[1]:.1f}, lon {here[0]:.1f} and the features around"
        f" lat {there[1]:.1f}, lon {there[0]:.1f}: latitude and longitude look swapped in one"
        " file (see --lat-column and --lon-column)"
    )


def _middle(rows: Rows) -> list[float]:
    step = len(rows) // _SAMPLE_ROWS + 1
    return [np.median(rows.table[axis].to_numpy()[::step]) for axis in "xy"]
