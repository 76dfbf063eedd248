"""A flow that behaves in each of the ways that ``serve`` must handle."""

import os
import time
from pathlib import Path

import httpx
from prefect import flow, get_client, suspend_flow_run


@flow
def act(how: str, folder: str):
    is_first = not (mark := Path(folder, how)).exists()
    mark.touch()
    if how == "suspend":
        mark.write_text(suspend_flow_run(wait_for_input=str))
    elif how == "crash":
        os._exit(3)
    elif how == "hang":
        time.sleep(300)
    elif how == "fail":
        raise ValueError("its own fault")
    elif how == "overload" and is_first:
        request = get_client(sync_client=True).hello().request
        httpx.Response(503, request=request).raise_for_status()
