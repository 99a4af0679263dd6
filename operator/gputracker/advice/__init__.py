"""Recommendations, and the rules for what is safe to stop, resize or evict."""
