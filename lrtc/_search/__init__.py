"""The parts of the split search."""
