"""shop.py JOB"""

import fcntl
import logging
import queue
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from span import log_span, span


def repeat(function, pause_s, threads=1):
    def loop():
        while True:
            time.sleep(pause_s)
            function()

    for _ in range(threads):
        threading.Thread(target=loop).start()


def validate_coupon():
    with span("match"):
        re.fullmatch(r"(\w+-?)+", "A" * 22 + "!")


def serve_cart():
    due_ns = time.monotonic_ns() + 10_000_000
    time.sleep(0.01)
    log_span("wait", due_ns, time.monotonic_ns())


def coupons():
    repeat(validate_coupon, 0.8)
    repeat(serve_cart, 0, threads=3)


class AlertHandler(logging.Handler):
    def emit(self, record):
        if record.levelno >= logging.ERROR:
            self.page_operator()

    def page_operator(self):
        with span("page"):
            time.sleep(0.35)


def record_sale():
    with span("wait"):
        logging.info("sold")


def sales():
    logging.basicConfig(level=logging.INFO, handlers=[AlertHandler()])
    repeat(lambda: logging.error("out of stock"), 0.7)
    repeat(record_sale, 0.02, threads=3)


def rotate_journal():
    with open("journal", "a") as journal:
        while True:
            time.sleep(0.6)
            fcntl.flock(journal, fcntl.LOCK_EX)
            time.sleep(0.4)
            fcntl.flock(journal, fcntl.LOCK_UN)


def receipts():
    orders, pool = queue.Queue(100), ThreadPoolExecutor(4)

    def send_receipt(start_ns):
        log_span("request", start_ns, time.monotonic_ns())

    repeat(lambda: pool.submit(send_receipt, orders.get()), 0, threads=3)
    repeat(lambda: orders.put(time.monotonic_ns()), 0.3)
    # A pool takes no more work once the main thread has ended.
    threading.Event().wait()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
