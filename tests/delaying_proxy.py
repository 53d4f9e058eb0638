"""A loopback proxy that makes a local server seem distant."""

import contextlib
import socket
import socketserver
import threading
import time


def _relay(source, target, delay):
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 20):
            if delay:
                time.sleep(delay)
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def delaying_proxy(port, delay):
    """Yields an endpoint that passes each request on to `port` after `delay` seconds."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                for each in (self.request, upstream):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                replies = (upstream, self.request, 0)
                threading.Thread(target=_relay, args=replies, daemon=True).start()
                _relay(self.request, upstream, delay)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
