"""The parts of the split search, which `_splitter.pyx` includes."""
