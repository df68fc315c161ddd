"""Decaying step sizes that count rounds from 1 and keep a method's bound."""

from adajax.methods.schedules import inverse_sqrt, inverse_time

__all__ = ["inverse_sqrt", "inverse_time"]
