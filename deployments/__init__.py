"""Running unattended: pipelines as Prefect deployments, and what training code sends them.

Names are imported when first used, since the callback needs Keras and the others do not.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
