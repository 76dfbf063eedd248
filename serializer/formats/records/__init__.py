"""savedflow's own messages: manifests, and the records of both kinds of log."""
