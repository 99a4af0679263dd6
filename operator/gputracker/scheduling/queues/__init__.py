"""The queues that hold jobs back before a scheduler places their pods."""
