"""The HTTP port: /metrics for Prometheus, and /ready and /live for probes that cannot use TLS."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from nearwise_server.serving.addresses import Address, cannot_listen
from nearwise_server.telemetry.monitor import Monitor


@contextmanager
def monitoring_port(address: Address | None, monitor: Monitor) -> Iterator[str | None]:
    """Gives the URL of the metrics."""
    if address is None:
        yield None
        return
    registry = CollectorRegistry()
    registry.register(monitor)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, content_type, body = HTTPStatus.OK, "text/plain", b""
            if path == "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                body = encode(registry)
            elif path == "/ready":
                status = HTTPStatus.OK if monitor.states() else HTTPStatus.SERVICE_UNAVAILABLE
            elif path != "/live":
                status = HTTPStatus.NOT_FOUND
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                self.wfile.write(body or status.phrase.encode())

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes are too frequent to log."""

    family = address.family

    class Server(ThreadingHTTPServer):
        address_family = family

    try:
        server = Server((address.host, address.port), Handler)
    except OSError as error:
        raise cannot_listen("--metrics", address, error) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{address._replace(port=server.server_port)}/metrics"
        finally:
            server.shutdown()
