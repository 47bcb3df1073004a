"""A thread waits in each of these functions, which are named for the wait."""

import queue
import sys
import threading
import time
from concurrent.futures import Future

lock, condition, future = threading.Lock(), threading.Condition(), Future()
full, empty, simple = queue.Queue(1), queue.Queue(), queue.SimpleQueue()


def at_a_lock():
    with lock:
        pass


def at_a_condition():
    with condition:
        condition.wait()


def at_a_full_queue():
    full.put(1)


def at_an_empty_queue():
    empty.get()


def at_a_simple_queue():
    simple.get()


def at_a_future():
    future.result()


def at_a_join():
    threads[0].join()


def at_the_gil():
    end = time.monotonic() + 0.15
    while time.monotonic() < end:
        pass


print(flush=True)
sys.stdin.readline()
lock.acquire()
full.put(0)
waits = [each for name, each in list(globals().items()) if name.startswith("at_")]
threads = [threading.Thread(target=each) for each in [*waits, at_the_gil]]
for thread in threads:
    thread.start()
time.sleep(0.3)
lock.release()
with condition:
    condition.notify()
full.get()
empty.put(0)
simple.put(0)
future.set_result(0)
