"""Decides when a pod or a controller has taken too long to start."""

from dataclasses import dataclass

# Pulling a large image takes minutes.
PATIENCE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Patience:
    now: float
    # `now` is the last event in a dump, which may have been made any time after it.
    may_be_later: bool

    def has_run_out(self, since: float | None) -> bool:
        if since is None:
            return False
        # A wait that began with the dump's last event has an unknown length, so it is shown rather than hidden.
        return self.now - since > PATIENCE_SECONDS or (self.may_be_later and since >= self.now)
