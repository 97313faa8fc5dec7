"""Models and results for people: as text, as plots and as a page."""
