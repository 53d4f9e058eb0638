"""A loopback proxy that answers some requests to a local S3 server with 503."""

import contextlib
import http.client
import http.server
import threading

SLOW_DOWN = (
    b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
)


@contextlib.contextmanager
def flaky_proxy(endpoint, refuses):
    """Yields its own endpoint."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, reply = 503, {"Content-Length": len(SLOW_DOWN)}, SLOW_DOWN
            if not refuses():
                status, headers, reply = self.ask_server(body)
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply)

        def ask_server(self, body):
            with contextlib.closing(
                http.client.HTTPConnection(endpoint.removeprefix("http://"))
            ) as server:
                server.request(self.command, self.path, body, self.headers)
                answer = server.getresponse()
                reply = answer.read()
            headers = {key: it for key, it in answer.getheaders() if key != "Transfer-Encoding"}
            return answer.status, {"Content-Length": len(reply)} | headers, reply

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
