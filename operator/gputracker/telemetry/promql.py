"""Escapes users' text for PromQL, and narrows a query to some of a store's series."""

import json
import re
from collections.abc import Iterable

from gputracker.ledger.errors import UserError

_LONGEST_SELECTOR = 2000
_STRING = r'"(?:[^"\\]|\\.)*"'
_MATCHER = re.compile(
    rf"""\s*([A-Za-z_][\w./-]*|"[\w./-]+")\s*(=~|!~|!=|==?)\s*({_STRING}|'[^']*'|[^\s,"'{{}}=~]+)\s*(?:,|\Z)""",
    re.ASCII,
)
_NO_SELECTOR = (
    _STRING,
    r"\[[^]]*]",
    r"\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)",
    r"\b(?:and|or|unless|bool|offset|Inf|\d\w*)\b",
    # A function, or an aggregation.
    r"\b\w+(?=\s*(?:\(|by\b|without\b))",
)
_TOKEN = re.compile(rf"{'|'.join(_NO_SELECTOR)}|(?P<name>\w*)\{{(?P<inside>(?:{_STRING}|[^}}])*)}}|(?P<bare>\w+)")


def literal(text: str) -> str:
    """Returns the text as a PromQL string. Every JSON escape is valid in PromQL too."""
    return json.dumps(text, ensure_ascii=False)


def is_plain_name(label: str) -> bool:
    """Returns whether every store takes this label name as it is. Prometheus 3 allows others too, in quotes."""
    return label.isascii() and label.isidentifier()


def one_of(texts: Iterable[str], suffix: str = "") -> str:
    """Returns a PromQL regular expression that matches exactly these texts."""
    escaped = (re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text) for text in texts)
    return literal(f"({'|'.join(escaped)}){suffix}")


def read_matchers(selector: str) -> str:
    """Parses a user's label matchers, with or without braces and quotes, and rewrites them to prevent injection."""
    text, matchers, at = selector.strip().removeprefix("{").removesuffix("}").strip(), [], 0
    while at < len(text):
        match = _MATCHER.match(text, at) if len(text) <= _LONGEST_SELECTOR else None
        if match is None or match[1].strip('"') == "__name__":
            raise UserError('--prometheus-selector must be label matchers, such as cluster="prod",region=~"eu-.*"')
        name, operator, value = match[1].strip('"'), match[2], match[3]
        label = name if is_plain_name(name) else literal(name)
        value = re.sub(r'\\(["\\])', r"\1", value[1:-1]) if value[0] == '"' else value.strip("'")
        matchers.append(f"{label}{operator.replace('==', '=')}{literal(value)}")
        at = match.end()
    return ",".join(matchers)


def narrowed(query: str, matchers: str) -> str:
    """Adds the matchers to each selector of one of our own queries."""

    def token(match: re.Match[str]) -> str:
        if match["bare"] is None and match["inside"] is None:
            return match[0]
        return f"{match['bare'] or match['name']}{{{','.join(filter(None, (matchers, match['inside'])))}}}"

    return _TOKEN.sub(token, query) if matchers else query
