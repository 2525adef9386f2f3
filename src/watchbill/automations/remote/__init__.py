"""The ledger's side of attempts that run on other machines."""
