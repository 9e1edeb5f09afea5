import json
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from console.kit.sending.sender import senders_of


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.open.wait()
        self.server.received.append(message)
        status = 400 if self.server.refuses(message) else self.server.status
        if status == 200:
            self.server.taken.append(message)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    """A loopback receiver. Set `status` or `refuses` to refuse, or clear `open` to hang."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status, server.open = [], 200, threading.Event()
        server.taken, server.refuses = [], lambda message: False
        server.url = f"json://127.0.0.1:{server.server_port}/secret-path"
        server.open.set()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


def deliver(*urls):
    """One tick of each agent of the channel `ops`."""
    for sender in _senders(" ".join(urls)):
        sender.deliver()


@cache
def _senders(urls):
    return senders_of("ops", urls)
