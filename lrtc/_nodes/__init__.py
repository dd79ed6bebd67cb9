"""One node's rows, terms, loss and model, for the trees that fit each node by itself."""
