"""Imported once by the process that runs are forked from. It must start no thread."""

import gc

from savedflow.deployments import launching, operating, running  # noqa: F401
from savedflow.flows import publishing, watching, writing  # noqa: F401

gc.freeze()  # so that the forks go on sharing these objects' memory
