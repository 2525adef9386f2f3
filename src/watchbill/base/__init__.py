"""What every other part stands on. Nothing here knows of the ledger or of any feature."""
