"""What the owner, an agent or a part of Watchbill can do to automations."""
