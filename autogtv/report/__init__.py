"""Pictures of contours, and the HTML report."""
