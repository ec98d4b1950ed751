"""The calls of the gRPC service."""
