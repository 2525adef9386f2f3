"""What every runner needs to know of model providers: their faults, prices and dialects."""
