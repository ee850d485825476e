"""The cluster's DNS. Usage: dns.py ADDRESS API_SERVER_URL

SERVICE.NAMESPACE.svc.cluster.local resolves to the Service's ready pods, as if every Service were headless. That makes
kube-proxy unnecessary wherever a Service's port is also its pods' port, as with Flink's.
"""

import json
import re
import socket
import struct
import sys
from socketserver import DatagramRequestHandler, ThreadingUDPServer
from urllib.request import urlopen

HEADER_BYTES = 12
TYPE_A = 1
CLASS_IN = 1
AUTHORITATIVE_ANSWER = 0x8580
NO_SUCH_NAME = 3
NAME_IN_THE_QUESTION = 0xC000 | HEADER_BYTES
TTL_SECONDS = 1


def addresses(name: str) -> list[str]:
    service = re.fullmatch(r"([a-z0-9-]+)\.([a-z0-9-]+)\.svc\.cluster\.local", name)
    if not service:
        return []
    slices = f"{sys.argv[2]}/apis/discovery.k8s.io/v1/namespaces/{service[2]}/endpointslices"
    with urlopen(f"{slices}?labelSelector=kubernetes.io/service-name={service[1]}", timeout=5) as answer:
        endpoints = [endpoint for item in json.load(answer)["items"] for endpoint in item["endpoints"] or []]
    return [endpoint["addresses"][0] for endpoint in endpoints if endpoint["conditions"]["ready"]]


class Handler(DatagramRequestHandler):
    def handle(self) -> None:
        query_id = self.rfile.read(HEADER_BYTES)[:2]
        labels = []
        while length := self.rfile.read(1)[0]:
            labels.append(self.rfile.read(length).decode())
        record_type, _ = struct.unpack("!HH", self.rfile.read(4))
        question = self.packet[HEADER_BYTES : self.rfile.tell()]

        found = addresses(".".join(labels).lower())
        answers = found if record_type == TYPE_A else []
        flags = AUTHORITATIVE_ANSWER | (0 if found else NO_SUCH_NAME)
        self.wfile.write(query_id + struct.pack("!5H", flags, 1, len(answers), 0, 0) + question)
        for address in answers:
            self.wfile.write(struct.pack("!HHHIH", NAME_IN_THE_QUESTION, TYPE_A, CLASS_IN, TTL_SECONDS, 4))
            self.wfile.write(socket.inet_aton(address))


if __name__ == "__main__":
    ThreadingUDPServer((sys.argv[1], 53), Handler).serve_forever()
