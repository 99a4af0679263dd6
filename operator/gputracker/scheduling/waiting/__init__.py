"""What waits for cards: pods, and jobs that have none yet."""
