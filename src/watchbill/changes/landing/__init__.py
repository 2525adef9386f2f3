"""Getting a run's branch into the base branch or to a code host, and taking it back."""
