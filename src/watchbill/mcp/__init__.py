"""`watchbill mcp`: the tools that an agent gets. Each parses, calls one operation and renders."""
