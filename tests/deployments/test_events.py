import prefect.main  # noqa: F401  Its first import replaces the log handlers, caplog's too.
from prefect import settings

from savedflow.deployments import checkpoint_written
from support.servers import free_port


def test_an_event_with_no_server_to_take_it_is_only_logged(caplog):
    assert checkpoint_written("runs/ckpt-1") is False
    assert "PREFECT_API_URL is not set" in caplog.text
    closed = f"http://127.0.0.1:{free_port()}/api"
    with settings.temporary_settings({settings.PREFECT_API_URL: closed}):
        assert checkpoint_written("s3://me:hunter2@bucket/ckpt-2") is False
    assert "s3://***@bucket/ckpt-2 was not sent" in caplog.text
    assert "hunter2" not in caplog.text
