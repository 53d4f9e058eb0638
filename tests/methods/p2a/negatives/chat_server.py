"""A chat completions server on loopback that plays a script."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GOOD = {
    "easy": ["ironing a shirt", "paddling a canoe", "peeling potatoes"],
    "medium": ["tangling tidy hair", "ruffling a neat parting", "letting the wind knot curls"],
    "hard": ["drying hair with a towel", "plaiting a ponytail", "scratching the scalp"],
}
ALL_FIT = '{"misfits": []}'


def answer(**levels):
    return json.dumps(GOOD | levels)


@dataclass
class Raw:
    """A reply as it goes on the wire. A plain string in a script is a model's answer."""

    status: int
    body: str = ""
    headers: dict = field(default_factory=dict)


SILENCE, HANG_UP = object(), object()


class ChatServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = []
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def conversations(self):
        return [[m["content"] for m in request["body"]["messages"]] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append({"path": self.path, "headers": self.headers, "body": body})
        reply = self.server.script.pop(0) if self.server.script else Raw(400, "script is over")
        if reply is SILENCE:
            self.server.closing.wait()
        elif reply is not HANG_UP:
            self._send(reply)

    do_GET = do_POST

    def _send(self, reply):
        if not isinstance(reply, Raw):
            reply = Raw(200, json.dumps({"choices": [{"message": {"content": reply}}]}))
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body.encode())} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def log_message(self, *arguments):
        pass
