"""Learning from the owner's verdicts, and from nothing else."""
