"""Steady masks of people in video, from several foreground models."""
