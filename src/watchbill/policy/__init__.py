"""What may happen: rules and grants, budgets, the halt, the owner, proposals and the audit."""
