"""Results for people: as text, plots and a page."""
