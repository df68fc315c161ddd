"""Optimizers: metrics, step rules, their regret bounds and the named methods built from them."""
