"""The objects of a model: what they are, how they are saved, and how they come back."""
