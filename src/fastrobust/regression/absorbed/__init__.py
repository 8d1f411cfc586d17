"""Linear fits with absorbed factors, whose effects are fitted without indicator columns."""
