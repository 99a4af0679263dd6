"""Counts nodes, cards and holdings at one moment, with plain data and pure functions."""
