"""Teaching a generator and a head, from arrays alone."""
