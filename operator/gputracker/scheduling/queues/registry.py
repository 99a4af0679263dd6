"""Every system of queues that is read."""

from gputracker.scheduling.queues.capped import Kai, Volcano
from gputracker.scheduling.queues.kueue import Kueue
from gputracker.scheduling.queues.system import QueueSystem

# Kueue comes first, since it may hold a job that another then schedules.
SYSTEMS: tuple[type[QueueSystem], ...] = (Kueue, Volcano, Kai)
