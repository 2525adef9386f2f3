"""Getting messages to the owner: routes, the inbox, and the outbox for outside channels."""
