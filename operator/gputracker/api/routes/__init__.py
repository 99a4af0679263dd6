"""The REST routes, and the types of their replies."""
