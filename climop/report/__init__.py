"""Results for people: the HTML page of a run, and what the analysis commands print and save."""
