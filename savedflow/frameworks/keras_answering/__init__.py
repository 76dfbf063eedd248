"""What the callback asks of a Keras model during training: its answers and checkpoints."""
