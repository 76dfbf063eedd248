"""The most that a file may claim. Each limit is far above what real models need."""

from savedflow.serializer.errors import UnsupportedError

_MIB = 2**20

MAX_TENSORS = 500_000  # in one source; each part of a partitioned variable counts
MAX_RANK = 64  # NumPy's own limit
MAX_ELEMENTS = 2**56  # in one tensor, leaving out its empty dimensions
MAX_SHARDS = 99_999  # five digits in a shard's name
MAX_LIST_ITEMS = 16 * _MIB  # in one list of an object graph
MAX_GRAPH_BYTES = 2**31 - 1  # protobuf's own limit
MAX_NAME_BYTES = 65_536
MAX_INDEX_BYTES = 64 * _MIB  # a checkpoint's .index file, stored or expanded
MAX_PARTITION_CELLS = 16 * _MIB  # in the grid that a variable's partitions cut
MAX_JSON_BYTES = 100 * _MIB  # a safetensors header, a shard map or a Keras config
MAX_ZIP_DIRECTORY_BYTES = 16 * _MIB
MAX_MEMBERS = 200_000  # of a zip or tar file, which .keras and .npz files are too
MAX_FOLDER_DEPTH = 64  # in such a file, or on a server
MAX_WAYS_TO_FOLDER = 1000  # through symbolic links, which can multiply at each level
MAX_TAR_HEADER_BYTES = _MIB  # a member's long name or extended attributes
MAX_LISTING_BYTES = 16 * _MIB  # a web server's page for a folder
MAX_PICKLE_BYTES = 128 * _MIB  # in a PyTorch checkpoint, apart from its tensors' values
MAX_PICKLE_STEPS = 4_000_000  # instructions, of which a tensor takes about 30
MAX_PICKLE_DEPTH = 100  # of containers
MAX_REPEATED_BYTES = 1024 * _MIB  # in a tensor whose strides repeat what is stored
MAX_HDF5_DEPTH = 256
MAX_HDF5_CHUNK_BYTES = 256 * _MIB  # of a compressed chunk, which is expanded whole


def check_limit(value: int, limit: int, where: object, what: str) -> None:
    """Refuse ``value``, a count of ``what`` in the file ``where``, if it is above ``limit``."""
    if value > limit:
        raise UnsupportedError(
            f"{where} has {value:,} {what}, and savedflow's limit is {limit:,}. "
            "No real model is known to come near it, so the file may be damaged."
        )
