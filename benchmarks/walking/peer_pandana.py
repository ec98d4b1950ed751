"""Walking with pandana, on the contracted network. It snaps every row to a junction."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandana
import pandas as pd
import pyarrow as pa

from benchmarks.walking.peer_scipy import Junctions, ranked_table
from benchmarks.walking.reference import Network
from nearwise import Near

# It needs a cut-off, and is the quicker the shorter that is.
_FARTHEST = 2000


class PandanaPeer:
    def __init__(
        self,
        network: Network,
        junctions: Junctions,
        objects: pa.Table,
        kinds: Mapping[str, Sequence[dict]],
    ):
        self._squeeze = np.cos(np.radians(network.lat.mean()))
        nodes = self._flat(network.lon[junctions.nodes], network.lat[junctions.nodes])
        edges = pd.DataFrame({"a": junctions.first, "b": junctions.second, "m": junctions.length})
        edges = edges[edges.a != edges.b]
        self._network = pandana.Network(*nodes, edges.a, edges.b, edges[["m"]])
        self._ids = objects["id"].combine_chunks()
        self._nodes = self._network.get_node_ids(*self._flat(objects["x"], objects["y"])).to_numpy()
        for kind, features in kinds.items():
            places = self._flat(*([feature[axis] for feature in features] for axis in "xy"))
            self._network.set_pois(kind, _FARTHEST, 1, *places)

    def _flat(self, lon, lat) -> tuple[pd.Series, pd.Series]:
        return pd.Series(np.asarray(lon) * self._squeeze), pd.Series(np.asarray(lat))

    def table(self, wishes: Sequence[Near]) -> pa.Table:
        fields = (self._network.nearest_pois(_FARTHEST, wish.keywords)[1] for wish in wishes)
        return ranked_table(self._ids, wishes, [one.to_numpy()[self._nodes] for one in fields])
