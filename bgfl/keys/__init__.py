"""A participant's key, the file that holds it, and the card that gets it admitted."""
