"""GoogleSQL text to trees. What the grammar here lacks is refused, with its position."""
