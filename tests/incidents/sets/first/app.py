"""app.py MODE [PORT]: small services and jobs, one for each mode."""

import asyncio
import fcntl
import http.server
import itertools
import os
import re
import socket
import sys
import threading
import time

from span import log_span, span

requests = itertools.count(1)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        if sys.argv[1] == "upstream":
            with span("sleep"):
                time.sleep(0.25)
        self.send_response(200)
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"ok\n")

    def log_message(self, *_):
        pass


def upstream(port):
    http.server.ThreadingHTTPServer.request_queue_size = 64
    http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


def build_report():
    log_span("report", time.monotonic_ns(), 0)
    while True:
        sum(i * i for i in range(100000))


def gil(port):
    threading.Thread(target=build_report, daemon=True).start()
    upstream(port)


def load_profile_sync():
    with span("turn"):
        time.sleep(0.3)


async def serve(reader, writer):
    try:
        while await reader.readuntil(b"\r\n\r\n"):
            if next(requests) % 600 == 0:
                load_profile_sync()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
    except (asyncio.IncompleteReadError, OSError):
        writer.close()


def loop(port):
    async def listen():
        await (await asyncio.start_server(serve, "127.0.0.1", port)).serve_forever()

    asyncio.run(listen())


def orders():
    with open("orders.lock", "w") as lock:
        while True:
            with span("wait"):
                fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_UN)
            time.sleep(0.01)


def shipper():
    while os.read(0, 16384):
        time.sleep(0.2)


def saver(port):
    """Has Redis save again and again, and logs how long Redis says that each fork took."""
    redis = socket.create_connection(("127.0.0.1", port))
    time.sleep(2)
    while True:
        start_ns = time.monotonic_ns()
        redis.sendall(b"BGSAVE\r\n")
        if redis.recv(4096).startswith(b"+"):
            redis.sendall(b"INFO stats\r\n")
            fork_us = int(re.search(rb"latest_fork_usec:(\d+)", redis.recv(65536))[1])
            log_span("fork", start_ns, start_ns + fork_us * 1000)
        time.sleep(0.5)


globals()[sys.argv[1]](*map(int, sys.argv[2:]))
