"""Training on arrays. Imports without SimpleITK."""
