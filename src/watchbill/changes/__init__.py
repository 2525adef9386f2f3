"""What an agent changes in a repository, kept apart from the owner's checkout."""
