"""What TF Serving is sent: requests, ``tf.Example`` records and warmup files."""
