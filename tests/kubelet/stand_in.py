"""Stands in for the containers of the Flink operator's pod.

`operator` answers 200 and reconciles nothing; after a request for /freeze it answers no more.
`webhook` admits everything, with a warning that shows it was asked.
"""

import json
import os
import signal
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

JVM_START_SECONDS = int(os.environ.get("START_SECONDS", "3"))


class Handler(BaseHTTPRequestHandler):
    def answer(self, body: object) -> None:
        content = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self) -> None:
        self.answer("OK")
        if self.path == "/freeze":
            signal.pause()

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = {"uid": review.pop("request")["uid"], "allowed": True, "warnings": ["seen by the webhook"]}
        self.answer(review | {"response": response})


def operator() -> HTTPServer:
    time.sleep(JVM_START_SECONDS)
    return HTTPServer(("", 8085), Handler)


def webhook() -> HTTPServer:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("/certs/tls.crt", "/certs/tls.key")
    server = HTTPServer(("", 9443), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    return server


if __name__ == "__main__":
    {"operator": operator, "webhook": webhook}[sys.argv[1]]().serve_forever()
