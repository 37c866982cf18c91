"""The report still imports this name from here."""

from .search import VARIED as VARIED
