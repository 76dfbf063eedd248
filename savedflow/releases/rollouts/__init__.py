"""Moving a label forward or back, by hand or in timed stages."""
