"""Keras 3 models as SavedModels that both serve and come back as Keras models."""
