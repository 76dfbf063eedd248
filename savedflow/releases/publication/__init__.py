"""The steps of one publish: from a source, through staging and the gates, to a live version."""
