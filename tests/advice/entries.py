"""A recommendation as users get it."""

import msgspec

from gputracker.answers.advise import advice_entry


def as_json(recommendation):
    return msgspec.to_builtins(advice_entry(recommendation, "USD"))
