"""The gRPC service, its metrics and its client."""
