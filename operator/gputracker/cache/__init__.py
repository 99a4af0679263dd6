"""The in-memory state of the cluster: it takes events, and gives accounts, snapshots and changes."""
