"""Networks, built from the spec in a plan."""
