"""Reviewing a query group by group: what each was called, why, and the user's own names."""
