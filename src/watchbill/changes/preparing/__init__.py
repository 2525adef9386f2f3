"""Making a fresh worktree fit to work in: submodules, dependencies, and what `setup` makes."""
