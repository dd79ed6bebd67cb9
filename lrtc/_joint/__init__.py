"""The joint model: one sparse generalised linear model over the nodes of a tree."""
