"""The source brief: its program, its reports, and the review of their support."""
