"""The pure core: learners play rounds a chunk at a time, and checkpoints are recorded between chunks."""
