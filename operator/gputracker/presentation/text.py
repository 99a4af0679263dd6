"""Keeps text from a cluster from acting on the terminal or the spreadsheet that shows it."""

VERIFIED_LEGEND = (
    "A name marked (verified) is that of the Kubernetes user who created the job. Any other is from a label, which "
    "anyone can set."
)


class Figure(str):
    """A number as it is written for people. It sorts by the number."""

    number: float

    @classmethod
    def of(cls, number: float, text: str) -> "Figure":
        made = cls(text)
        made.number = number
        return made


def printable(text: str) -> str:
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    )


def for_spreadsheet(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def age(seconds: float) -> str:
    """As kubectl writes it: 45s, 12m, 3h5m, 2d4h."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    text = f"{days}d{hours}h" if days else f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else f"{rest}s"
    return Figure.of(seconds, text)


def marked_person(name: str, *, verified: bool) -> str:
    return f"{name} (verified)" if verified else name
