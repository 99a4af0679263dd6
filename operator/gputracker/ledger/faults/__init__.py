"""Tracks faults: the table of signals, what the sources report now, and each node's record of its faults."""
