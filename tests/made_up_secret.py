"""A made-up secret: a server that wants it, and the places where it must not turn up."""

import base64
import contextlib
import gzip
import http.server
import re
import threading
from functools import partial

import psutil

SECRET = "hunter2"


@contextlib.contextmanager
def server_with_a_password(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            expected = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
            if self.headers["Authorization"] == expected or self.path.endswith(f"jwt={SECRET}"):
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def files_with_the_secret(store):
    def content(path):
        stored = store.files.read(path)
        return gzip.decompress(stored) if path.endswith(".gz") else stored

    return [path for path, _ in store.files.walk() if SECRET.encode() in content(path)]


def with_tokens_decoded(text):
    """Those that `vcl submit` gives to the launch script."""
    return re.sub(
        r"vcl1\.([\w-]+)", lambda token: base64.urlsafe_b64decode(token[1] + "==").decode(), text
    )


def command_lines(root):
    for process in root.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            yield with_tokens_decoded(" ".join(process.cmdline()))
