import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def name():
    return f"p{uuid.uuid4().hex[:8]}"


@pytest.fixture
def told(name, prefect_server):
    """By subject, the messages that the block with the pipeline's name has sent."""
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    messages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages[message["subject"]] = message["body"]
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, data = f"http://127.0.0.1:{server.server_port}", {"subject": "{{subject}}"}
        hook = CustomWebhookNotificationBlock(
            name=name, url=url, json_data=data | {"body": "{{body}}"}
        )
        hook.save(name)
        yield messages
        server.shutdown()
