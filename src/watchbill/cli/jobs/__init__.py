"""Commands that write, apply and run automations."""
