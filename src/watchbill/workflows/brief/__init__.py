"""The source brief: its reports, and the review of their support. Its steps are a spec."""
