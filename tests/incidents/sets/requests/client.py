"""client.py PORT COUNT: asks shop.c that many times in all, on two connections."""

import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

port, count = map(int, sys.argv[1:])


def ask(times):
    with socket.create_connection(("127.0.0.1", port)) as server:
        for _ in range(times):
            server.sendall(b"?")
            assert server.recv(3) == b"ok\n"
            time.sleep(0.016)


with ThreadPoolExecutor() as pool:
    list(pool.map(ask, [count // 2] * 2))
