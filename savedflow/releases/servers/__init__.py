"""What differs between TF Serving and Triton."""
