"""Merging a LoRA adapter from PEFT into the checkpoint that it was trained on."""
