"""Tiled inference on arrays. Imports without SimpleITK."""
