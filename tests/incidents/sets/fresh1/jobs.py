"""jobs.py MODE [NUMBER...]; and `application`, for gunicorn."""

import os
import signal
import sqlite3
import sys
import time

from span import log_span, span


def application(_, start_response):
    with span("sleep"):
        time.sleep(0.18)
    start_response("200 OK", [("Content-Length", "3")])
    return [b"ok\n"]


def stopper(pid, stopped_ms, running_ms):
    while True:
        time.sleep(running_ms / 1000)
        with span("stop"):
            os.kill(pid, signal.SIGSTOP)
            time.sleep(stopped_ms / 1000)
        os.kill(pid, signal.SIGCONT)


def mariadb(port):
    import pymysql

    return pymysql.connect(host="127.0.0.1", port=port, database="shop", autocommit=True).cursor()


def buyer(port):
    cursor = mariadb(port)
    while True:
        with span("request"):
            cursor.execute("UPDATE stock SET amount = amount + 1 WHERE id = 1")
        time.sleep(0.015)


def stocktaker(port):
    cursor = mariadb(port)
    cursor.execute("SELECT tid FROM information_schema.processlist WHERE id = connection_id()")
    with open(os.environ["SPANS"], "a") as spans:
        print("holder", cursor.fetchone()[0], 1, 1, file=spans)
    while True:
        time.sleep(0.7)
        for sql in "BEGIN", "SELECT * FROM stock FOR UPDATE", "DO sleep(0.6)", "COMMIT":
            cursor.execute(sql)


def sqlite():
    database = sqlite3.connect("events.db", timeout=30, isolation_level=None)
    database.execute("PRAGMA synchronous = OFF")
    database.execute("CREATE TABLE IF NOT EXISTS events (time)")
    return database


def ingest():
    database = sqlite()
    while True:
        with span("wait"):
            database.execute("INSERT INTO events VALUES (1)")
        time.sleep(0.02)


def archiver():
    database = sqlite()
    while True:
        time.sleep(0.8)
        database.execute("BEGIN EXCLUSIVE")
        time.sleep(0.7)
        database.execute("COMMIT")


def sensor():
    while True:
        print(time.monotonic_ns(), flush=True)
        time.sleep(0.4)


def dashboard():
    for line in sys.stdin:
        log_span("request", int(line), time.monotonic_ns())


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
