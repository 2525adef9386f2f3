"""The owner's review of a run's work: landing it, rejecting it and taking it back."""
