"""Describes each model of card, and finds it by any of its names."""

from gputracker.ledger.catalog.catalog import Catalog
from gputracker.ledger.catalog.model import Model

__all__ = ["Catalog", "Model"]
