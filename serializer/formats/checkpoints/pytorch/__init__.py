"""What PyTorch and its trainers write, read without PyTorch."""
