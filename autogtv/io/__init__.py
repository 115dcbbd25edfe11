"""Image files and data set folders."""
