"""Putting a checkpoint's vocabularies into a template, with every size that follows from them."""
