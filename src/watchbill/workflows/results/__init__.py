"""What a workflow run leaves behind: its record, its folder and its outputs."""
