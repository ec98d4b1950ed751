"""Streets, water and parks from an OpenStreetMap extract, for a map to draw under its hits."""
