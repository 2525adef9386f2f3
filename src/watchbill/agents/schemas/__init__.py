"""Holding JSON to a schema, in bounded time."""
