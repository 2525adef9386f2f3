"""What an automation is: as its owner writes it, as it is frozen, and as it is stored."""
