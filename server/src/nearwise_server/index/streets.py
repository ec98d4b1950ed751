"""A named network of streets, and where the rows of each segment join it."""

from weakref import WeakKeyDictionary

import numpy as np
from xxhash import xxh3_128

from nearwise_server.index.object_tree import ObjectTree
from nearwise_server.index.segment import Segment
from nearwise_server.kernel.structs import Floats
from nearwise_server.model.errors import UserError
from nearwise_server.model.streets import Streets
from nearwise_server.spatial.joining import NO_DOORS, Doors, join, most_doors
from nearwise_server.spatial.network import Network
from nearwise_server.spatial.network_building import Dropped, build_network, streets_of
from nearwise_server.spatial.outline_building import no_outlines

# Of the shapes of one segment. It is the outline of two million kilometres.
MOST_DOORS = 100_000_000


class StreetIndex:
    """It never changes, and writes to objects and features never touch it."""

    def __init__(self, name: str, network: Network, dropped: Dropped, digest: str):
        self.name, self.network = name, network
        self.dropped_parts, self.dropped_metres = dropped
        # Two that share it give the same walks.
        self.digest = digest
        self._doors: WeakKeyDictionary[Segment, Doors] = WeakKeyDictionary()

    @staticmethod
    def build(name: str, streets: Streets) -> StreetIndex:
        network, dropped = build_network(streets)
        if not network.ground_count:
            raise UserError(
                "no street on the ground is left once those that connect to little are dropped;"
                " load an OpenStreetMap extract of a larger area",
                field="streets",
            )
        digest = xxh3_128(str(network.ground_count).encode())
        for values in network.node_ids, network.positions, network.segment_nodes:
            digest.update(values.data)
        return StreetIndex(name, network, dropped, digest.hexdigest())

    @property
    def metres(self) -> float:
        return float(self.network.edge_lengths.sum())

    @property
    def node_count(self) -> int:
        return len(self.network.node_ids)

    @property
    def junction_count(self) -> int:
        return self.network.junction_count

    @property
    def bytes(self) -> int:
        return sum(one.nbytes for one in vars(self.network).values() if isinstance(one, np.ndarray))

    def rows(self) -> Streets:
        """Those that were kept."""
        return streets_of(self.network)

    def doors(self, segment: Segment) -> Doors:
        """`NO_DOORS` if there would be more than `MOST_DOORS`."""
        if (doors := self._doors.get(segment)) is None:
            index = segment.index
            outlines = no_outlines(False) if isinstance(index, ObjectTree) else index.outlines
            is_refused = outlines.shape_count and most_doors(outlines) > MOST_DOORS
            doors = NO_DOORS if is_refused else join(self.network, index.positions, outlines)
            self.adopt(segment, doors)
        return doors

    def adopt(self, segment: Segment, doors: Doors) -> None:
        self._doors[segment] = doors

    def connectors(self, segment: Segment) -> Floats:
        """How far each row is from the nearest street."""
        doors = self.doors(segment)
        if doors.has_shapes:
            return np.minimum.reduceat(doors.connectors, doors.starts[:-1])
        return doors.connectors
