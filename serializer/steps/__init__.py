"""The steps that every save, load and conversion is made of. Each is safe to repeat."""
