"""Where Dask wins: a conversion within MinIO, when each machine's link to it is limited.

Needs MinIO on PATH. Run: python benchmarks/cluster.py [MiB of weights] [MB/s of a link ...]
It prints a table for the section on Dask in docs/internals/benchmarks.md.
"""

import asyncio
import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import distributed

import savedflow as sf

WORKERS = 4
TENSOR = 16 << 20


class Link:
    """A proxy on loopback. All its connections share ``rate`` bytes a second in each direction."""

    def __init__(self, port: int, loop: asyncio.AbstractEventLoop) -> None:
        self.rate, self.carried = float("inf"), 0
        self._port, self._busy_until = port, [0.0, 0.0]
        start = asyncio.start_server(self._connect, "127.0.0.1", 0)
        server = asyncio.run_coroutine_threadsafe(start, loop).result()
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def _connect(self, reader, writer) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._carry(reader, requests, 0), self._carry(answers, writer, 1))

    async def _carry(self, reader, writer, way: int) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 18):
                now = time.monotonic()
                self._busy_until[way] = max(now, self._busy_until[way]) + len(data) / self.rate
                self.carried += len(data)
                await asyncio.sleep(self._busy_until[way] - now)
                writer.write(data)
                await writer.drain()


@contextlib.contextmanager
def cluster(links: list[Link]) -> Iterator[str]:
    """A scheduler's address. Each worker reaches the store by its own link."""
    silent = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=silent
        ) as local,
        contextlib.ExitStack() as stack,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--no-nanny", "--host", "127.0.0.1", "--nthreads", "2", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        for link in links:
            environment = os.environ | {"AWS_ENDPOINT_URL": link.url}
            worker = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.enter_context(worker)
            stack.callback(worker.kill)
        local.wait_for_workers(len(links), 120)
        yield local.scheduler_address


def main(mebibytes: int = 256, *rates: int) -> None:
    from support import jobs
    from support.prefect_server import running_server
    from support.stores import bucket

    os.environ.update(running_server().environment)
    from savedflow import flows

    direct = bucket("s3")
    options = dict(direct.storage_options)
    loop, port = asyncio.new_event_loop(), urlsplit(options.pop("endpoint_url")).port
    threading.Thread(target=loop.run_forever, daemon=True).start()
    own, *others = links = [Link(port, loop) for _ in range(1 + WORKERS)]
    os.environ["AWS_ENDPOINT_URL"] = own.url  # not a storage option, which workers would get too
    root = sf.Location(direct.url, options)
    sizes = (TENSOR // 4,) * ((mebibytes << 20) // TENSOR)
    digest = jobs.save(direct / "source", 1, "zarr", sizes).digest

    def convert(dask: str | None) -> str:
        start, before = time.perf_counter(), [link.carried for link in links]
        report = flows.convert_model(root / "source", root / "copy", layout="savedmodel", dask=dask)
        seconds = time.perf_counter() - start
        assert report.digest == sf.verify(direct / "copy").digest == digest
        (direct / "copy").remove_tree()
        busiest = max(link.carried - was for link, was in zip(links, before, strict=True))
        return f"{seconds:.1f} s | {busiest >> 20} MiB"

    with cluster(others) as address:
        convert(address)  # the workers import savedflow
        print("| Each link | Threads | Their link | Dask | Its busiest link |")
        print("|---|---|---|---|---|")
        for rate in rates or (1000, 25, 5):
            for link in links:
                link.rate = rate * 1e6
            print(f"| {rate:,} MB/s | {convert(None)} | {convert(address)} |", flush=True)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", PREFECT_LOGGING_LEVEL="WARNING")
    main(*map(int, sys.argv[1:]))
