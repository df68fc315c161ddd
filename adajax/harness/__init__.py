"""Runs optimizers on problems and reports their regret."""
