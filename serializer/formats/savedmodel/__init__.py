"""TensorFlow's SavedModel: its graphs, its object graph and its tensor bundle."""
