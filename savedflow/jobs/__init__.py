"""Each job, written once against a runner, with its request and its public call."""
