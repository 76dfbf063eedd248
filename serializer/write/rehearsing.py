"""Finding out, before anything is written, that a neighbour already has all of the weights."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from savedflow.serializer.formats.tensors.reading import check_receipts, tensor_digest
from savedflow.serializer.write import WORKERS
from savedflow.serializer.write.commits import check_sources
from savedflow.serializer.write.plans import Batch, WritePlan
from savedflow.serializer.write.progress import Progress, StoppedError
from savedflow.serializer.write.staging import NewFileError, Rehearsal
from savedflow.serializer.write.writing import Receipt, write_variables


def digests_if_stored(plan: WritePlan) -> dict[str, bytes] | None:
    """The digests of its tensors, or ``None`` at the first block that would make a new file.

    The first batch has the smallest tensors, of which training nearly always changes some.
    """
    staging, progress = plan.target.staging, Progress()
    rehearsal = Rehearsal(staging.root, staging.durable, staging.neighbours)

    def rehearse(batch: Batch) -> Receipt:
        try:
            return write_variables(replace(batch, staging=rehearsal, progress=progress))
        except NewFileError:
            progress.stop()
            raise

    with ThreadPoolExecutor(WORKERS) as pool:
        try:
            receipts = [*map(rehearse, plan.batches[:1]), *pool.map(rehearse, plan.batches[1:])]
        except (NewFileError, StoppedError):
            return None
        finally:
            progress.stop()
    check_sources(plan.snapshot)
    read = [found for receipt in receipts for found in receipt.ranges]
    tensors = {found.key: plan.snapshot.tensors[found.key] for found in read}
    by_key = check_receipts(tensors, read)
    return {key: tensor_digest(tensor, by_key[key]) for key, tensor in tensors.items()}
