"""Hits for people and for programs. Only large results wait for pyarrow to be imported."""

from nearwise_server.model.escaping import printable
from nearwise_server.output.formats import FORMATS, write_hits

__all__ = ["FORMATS", "printable", "write_hits"]
