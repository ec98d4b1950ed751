"""Central Helsinki's hotels, places and streets. README.md here gives their terms."""

from pathlib import Path

OBJECTS = Path(__file__).with_name("hotels.csv")
FEATURES = Path(__file__).with_name("places.csv")
STREETS = Path(__file__).with_name("streets.osm.gz")
CREDIT = "Demo data © OpenStreetMap contributors, under the Open Database License (ODbL)"
