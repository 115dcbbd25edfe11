"""From a data set to its fingerprint, and from the fingerprint to plans."""
