"""What was downloaded or unpacked for one address never stands in for another."""

import http.server
import io
import tarfile
import threading

import pytest

from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.storage.location import Location


@pytest.fixture
def site():
    """Answers with a tar file of one size, that tells the query, a header and the edition."""

    class Handler(http.server.BaseHTTPRequestHandler):
        edition, etag, url = "a", None, ""

        def do_GET(self):
            told = f"{self.path[-1]}{self.headers.get('Tenant', '-')}{self.edition}".encode()
            member, body = tarfile.TarInfo("told"), io.BytesIO()
            member.size = len(told)
            with tarfile.open(fileobj=body, mode="w") as tar:
                tar.addfile(member, io.BytesIO(told))
            data = b"no tar file" if "broken" in self.path else body.getvalue()
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            if self.etag:
                self.send_header("ETag", self.etag)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Handler.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield Handler
        server.shutdown()


def told(url, **headers):
    return (Location(url, {"headers": headers}).unpacked() / "told").read()


@pytest.mark.parametrize("etag", [None, '"same"'])
def test_the_query_and_the_options_choose_the_file(site, etag):
    site.etag, url = etag, f"{site.url}/model.tar?version="
    found = [told(f"{url}1"), told(f"{url}2"), told(f"{url}2", Tenant="x")]
    assert found == [b"1-a", b"2-a", b"2xa"]


def test_a_file_that_cannot_show_a_change_is_fetched_for_each_opening(site):
    assert told(f"{site.url}/model.tar") == b"r-a"
    site.edition = "b"
    assert told(f"{site.url}/model.tar") == b"r-b"


def test_the_query_is_still_not_shown(site):
    with pytest.raises(CorruptModelError, match=r"broken\.tar") as caught:
        told(f"{site.url}/broken.tar?token=hunter22")
    assert "hunter22" not in str(caught.value)
