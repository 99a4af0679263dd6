"""A model of the scheduler: what fits where, and why a pod waits."""
