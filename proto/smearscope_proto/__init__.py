"""The result schema and the gRPC service. `proto/generate` writes the code."""
