"""``tests/flows/test_flows.py`` has the same check for saving, converting and loading."""

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import savedflow as sf
from savedflow import flows
from support import damage, jobs
from support.prefect_server import eventually

PASSWORD, TOKEN, WEIGHT = "a-password-in-a-url", "a-token-in-options", np.float32(0.7654321)


class Locked(MemoryFileSystem):
    """Takes credentials, and quotes them when it refuses."""

    protocol = "locked"

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("locked://").rpartition("@")[2].strip("/")

    def cp_file(self, source, target, **kwargs):
        if "forbidden" in target:
            raise PermissionError(f"{PASSWORD} {self.storage_options}")
        return super().cp_file(source, target, **kwargs)


fsspec.register_implementation("locked", Locked, clobber=True)


def test_credentials_and_weights_reach_neither_prefect_nor_a_manifest(prefect_server, tag):
    top = sf.Location(f"locked://me:{PASSWORD}@{tag}", {"token": TOKEN})
    model = jobs.Numbered(1, (64,))
    model.layers[0].assign(np.full(64, WEIGHT))
    flows.publish_model(model, top / "base", archive=top / "archive")
    jobs.save(top / "next", 2)
    flows.publish_model(top.url + "/next", top.url + "/base", storage_options={"token": TOKEN})
    records = b"".join(
        data for path, data in damage.read_all(top).items() if "variables" not in path
    )
    flows.rollback_model(top / "base")
    with pytest.raises(sf.SavedflowError, match="Check the credentials"):
        flows.publish_model(top / "next", top / "forbidden")
    eventually(lambda: f"locked://***@{tag}/forbidden/1".encode() in prefect_server.stored_bytes())
    assert f"locked://***@{tag}/next".encode() in records
    for secret in (PASSWORD.encode(), TOKEN.encode(), b"0.765432", np.full(4, WEIGHT).tobytes()):
        assert secret not in prefect_server.stored_bytes()
        assert secret not in records
    top.remove_tree()
