"""jobs.py MODE [NUMBER...]; and `application`, for gunicorn."""

import hashlib
import socket
import sys
import threading
import time

from span import log_span, span


def application(environment, start_response):
    if environment["PATH_INFO"] == "/login":
        hashlib.pbkdf2_hmac("sha256", b"secret", b"salt", 12000)
    start_response("200 OK", [("Content-Length", "3")])
    return [b"ok\n"]


def mariadb(port):
    import pymysql

    return pymysql.connect(host="127.0.0.1", port=port, database="shop", autocommit=True).cursor()


def reader(port):
    cursor = mariadb(port)
    while True:
        with span("request"):
            cursor.execute("SELECT * FROM stock")
        time.sleep(0.02)


def dumper(port):
    cursor = mariadb(port)
    cursor.execute("LOCK TABLES stock WRITE")
    time.sleep(60)


def scheduler():
    """Two threads take two locks in opposite orders. A third goes on with its heartbeat."""
    queue, registry, both_hold_one = threading.Lock(), threading.Lock(), threading.Barrier(2)
    unlucky = time.monotonic() + 2.5

    def work(one, other):
        while time.monotonic() < unlucky:
            with one:
                pass
            time.sleep(0.01)
        with one:
            both_hold_one.wait()
            log_span("wait", time.monotonic_ns(), 0)
            other.acquire()

    threading.Thread(target=work, args=(queue, registry)).start()
    threading.Thread(target=work, args=(registry, queue)).start()
    while True:
        time.sleep(0.5)


def producer(port):
    queue = socket.create_connection(("127.0.0.1", port))
    while True:
        queue.sendall(b"put 0 0 60 20\r\n%020d\r\n" % time.monotonic_ns())
        queue.recv(100)
        time.sleep(0.25)


def consumer(port):
    queue = socket.create_connection(("127.0.0.1", port))
    lines = queue.makefile("rb")
    while True:
        queue.sendall(b"reserve\r\n")
        job = lines.readline().split()[1]
        log_span("request", int(lines.readline()), time.monotonic_ns())
        queue.sendall(b"delete %s\r\n" % job)
        lines.readline()


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
