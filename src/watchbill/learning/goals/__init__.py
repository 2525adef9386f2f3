"""Goals: paused objectives that wait for events, and answer them with a reminder or a draft."""
