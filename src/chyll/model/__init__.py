"""From data to a Model, by the best of the routes; its intervals, its file and its export."""
