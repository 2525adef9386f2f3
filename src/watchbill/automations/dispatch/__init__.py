"""The ledger's steps from a due slot to an ended attempt."""
