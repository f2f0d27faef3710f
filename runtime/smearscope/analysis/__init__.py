"""From one field to its cells, and from fields to a differential."""
