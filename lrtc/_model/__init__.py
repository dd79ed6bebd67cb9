"""A fitted model, and how it scores rows."""
