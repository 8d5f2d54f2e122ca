"""Another company's endpoint, on the given port. It needs no library of Rioni's."""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

MAX_BODY_BYTES = 65_536
webhook = Webhook(os.environ["WEBHOOK_SECRET"])


class Endpoint(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return self.send_error(413)
        try:
            event = webhook.verify(self.rfile.read(int(length)), dict(self.headers))
        except WebhookVerificationError:
            return self.send_error(401)
        # A real partner would skip a `metadata.eid` that it has seen before.
        order = event["data"]
        sys.stdout.write(
            f"verified that order {order['id']} paid {order['cents']} cents\n"
        )
        self.send_response_only(204)
        self.end_headers()


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Endpoint).serve_forever()
