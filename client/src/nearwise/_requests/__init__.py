"""From arguments to request messages."""
