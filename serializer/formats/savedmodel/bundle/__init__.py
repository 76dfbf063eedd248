"""TensorFlow's tensor bundle: an ``.index`` file that places tensors in ``.data`` shards."""
