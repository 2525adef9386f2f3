"""Guidance: advice for an automation that keeps missing, kept only for as long as it helps."""
