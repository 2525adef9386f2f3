"""What follows a failure: the circuit that stops it repeating, and the notice to the owner."""
