"""Central Helsinki's hotels and the places around them. README.md here gives their terms."""

from pathlib import Path

OBJECTS = Path(__file__).with_name("hotels.csv")
FEATURES = Path(__file__).with_name("places.csv")
CREDIT = "Demo data © OpenStreetMap contributors, under the Open Database License (ODbL)"
