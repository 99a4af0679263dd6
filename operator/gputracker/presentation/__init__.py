"""Turns typed answers into tables and CSV, for the command line and for the API."""
