"""Runners, which perform one agent turn each, with their models and tools."""
