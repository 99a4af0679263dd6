"""History: what each pod held and what each node offered, second by second, and the faults of that time."""
