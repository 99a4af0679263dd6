"""Reads what each vendor reports about a node's cards, and which shares of them a pod holds."""

from gputracker.ledger.vendors.discovery import discover
from gputracker.ledger.vendors.explanation import explain_uncounted
from gputracker.ledger.vendors.requests import request_of, wants_cards
from gputracker.ledger.vendors.scheme import DiscoveryInput

__all__ = ["DiscoveryInput", "discover", "explain_uncounted", "request_of", "wants_cards"]
