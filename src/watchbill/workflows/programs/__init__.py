"""Compiled workflows: frozen, stored, found by name and loaded."""
