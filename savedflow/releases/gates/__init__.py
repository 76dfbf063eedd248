"""The checks that a staged version must pass. Each gives its findings as sentences."""
