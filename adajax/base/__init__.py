"""What every layer shares: pytree classes, tree arithmetic, argument checks and statuses."""
