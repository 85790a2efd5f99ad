"""Boolean expressions, the rule types, and their compilation to branching programs."""
