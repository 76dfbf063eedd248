"""How a staged model becomes visible at its destination. All committing happens here."""
