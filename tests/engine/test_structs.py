import numba
import numpy as np
import pytest

from nearwise_server.kernel.structs import Struct
from nearwise_server.search.selection import EVERYTHING, selected_share
from tests.engine.running import snapshot_of


def test_an_assigned_array_reaches_the_kernels_or_is_refused():
    objects = snapshot_of([{"id": "a", "x": 5.0, "y": 0.0}], [], True).collection("objects").objects
    circle = EVERYTHING.copy().set(radius=1.0)
    assert selected_share(circle, objects) == 0
    circle.centre = np.array([5.0, 0.0, 0.0])
    assert selected_share(circle, objects) == 1
    for wrong in np.zeros(3, np.float32), np.zeros(6)[::2]:
        with pytest.raises((TypeError, ValueError)):
            circle.centre = wrong
    assert selected_share(circle, objects) == 1
    assert not EVERYTHING.radius and not EVERYTHING.centre.any()


def test_structs_of_one_name_keep_their_own_layouts():
    def made_in(module, *fields):
        body = {"__module__": module, "__annotations__": dict.fromkeys(fields, int)}
        return type("Twin", (Struct,), body)(first=1, second=2)

    read = numba.njit(lambda twin: twin.first)
    assert read(made_in("a", "first", "second")) == read(made_in("b", "second", "first")) == 1
