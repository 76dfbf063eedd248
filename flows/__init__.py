"""savedflow's jobs as Prefect flows. Each takes what the matching call takes.

Names are imported when first used, since Prefect is slow to build a flow's parameter schema.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
