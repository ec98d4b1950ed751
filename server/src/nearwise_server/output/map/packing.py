"""Arrays and texts as one compressed block, which `unpacking.js` reads back."""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.model.maps import Points

# Positions are whole numbers of this part of the map's unit.
STEPS_A_UNIT = 10
_MAX_TEXT = 300


def packed(content: Mapping[str, object]) -> str:
    """JSON, in which each array is replaced by its type and length, and then their bytes."""
    blocks: list[bytes] = []

    def describe(value: object) -> object:
        if isinstance(value, pa.Array):
            encoded = pc.utf8_slice_codeunits(value, 0, _MAX_TEXT).dictionary_encode()
            texts = encoded.dictionary
            whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")
            sizes, codes = pc.binary_length(texts).to_numpy(), encoded.indices.to_numpy()
            content = np.frombuffer(whole[0].as_buffer() or b"", np.uint8)
            return {"$texts": [content, sizes, codes]}
        assert isinstance(value, np.ndarray)
        flat = value.reshape(-1)
        if flat.dtype.kind == "f":
            kind, flat = "floats", flat.astype("<f4")
        elif flat.itemsize == 1:
            kind = "bytes"
        else:
            # Neighbours are alike, so their differences are small. The sign goes in the last bit.
            steps = np.diff(flat, prepend=0).astype("<i4")
            kind, flat = "integers", (steps << 1) ^ (steps >> 31)
        # The first bytes of all the numbers, then their second bytes ..., compress best.
        blocks.append(flat.view(np.uint8).reshape(-1, flat.itemsize).T.tobytes())
        return {"$array": [kind, len(flat)]}

    outline = json.dumps(content, default=describe, allow_nan=False).encode()
    return b64encode(zlib.compress(b"".join([outline, b"\n", *blocks]), 4)).decode()


def positions(points: Points) -> dict[str, object]:
    x, y = np.rint(points * STEPS_A_UNIT).astype(np.int32).T
    return {"x": x, "y": y}
