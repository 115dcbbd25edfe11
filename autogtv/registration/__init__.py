"""Registering two scans of one patient, and judging the result."""
