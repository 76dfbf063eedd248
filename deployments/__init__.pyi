from .callback import UploadCheckpoint as UploadCheckpoint
from .events import checkpoint_written as checkpoint_written
from .running import run_pipeline as run_pipeline
from .serving import deployments_of as deployments_of
