"""Recovery: a routine that tends the system by a fixed catalog, with no model, tool or network."""
