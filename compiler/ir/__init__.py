"""Types, expressions and tensors: what an operator is defined in."""
