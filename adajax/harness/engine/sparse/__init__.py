"""The sparse engine: a round costs its non-zeros. It knows no method, only a rule's phases and its idling."""
