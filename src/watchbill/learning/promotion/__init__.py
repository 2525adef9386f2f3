"""Promotion: from one good run to a recurring automation, by way of a shadow and a canary."""
