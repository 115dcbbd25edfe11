"""Scores of predicted contours."""
