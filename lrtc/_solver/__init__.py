"""The parts of the solver of one node's equation."""
