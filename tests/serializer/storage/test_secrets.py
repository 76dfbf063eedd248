import pytest

from savedflow.serializer.storage.secrets import redact


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:12/secret@bucket/model", "s3://***@bucket/model"),
        ("https://me:secret@host/model", "https://***@host/model"),
        ("http://host:80/model@v1", "http://host:80/model@v1"),
        ("s3://bucket/model@v1", "s3://bucket/model@v1"),
    ],
)
def test_a_password_is_masked_and_a_port_or_path_is_not(url, shown):
    assert redact(url) == shown
