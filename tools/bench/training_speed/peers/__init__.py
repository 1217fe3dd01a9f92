"""The programs that meshc is measured against. They run in the environment of the peers."""
