"""From drone photos to a map of measured potholes."""
