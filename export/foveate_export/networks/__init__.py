"""One module for each network that can be exported."""
