"""Sleeps at many call paths, and prints what `traceback` says of each. See support/views.py."""

import asyncio
import ctypes
import json
import os
import sys
import threading
import time
import traceback

views = []
scene = "parked"


def look():
    stack = traceback.walk_stack(sys._getframe(1))
    return [
        (getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_code.co_filename, line)
        for frame, line in stack
    ]


def nap(seconds=0.0005):
    frames, start_ns, _ = look(), time.monotonic_ns(), time.sleep(seconds)
    views.append((scene, threading.get_native_id(), start_ns, time.monotonic_ns(), frames))


def left(turns, path):
    return (right if path & 1 else left)(turns - 1, path >> 1) if turns else nap()


def right(turns, path):
    if not turns:
        return nap()
    if path & 1:
        return right(turns - 1, path >> 1)
    return left(turns - 1, path >> 1)


def maze():
    """From 3.11 these all have one native stack. The second round finds them in the cache."""
    for path in [*range(32), *range(32)]:
        left(5, path)
        time.sleep(0.04 * (path == 31))


class Cart:
    def __init__(self):
        nap()

    @property
    def größe(self):
        return sum(nap() or 1 for _ in range(2))

    def 合計(self):
        yield from (lambda: [self.größe])()


def shapes():
    for _ in range(15):
        list(Cart().合計())


def compare(*_):
    nap()
    return 0


def through_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    for _ in range(20):
        ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def freed():
    """Each is freed before the next is compiled, into the same memory."""
    for number in range(200):
        name, file, gap = f"made{number // 2:03}", f"file{number // 3:03}.py", number % 5
        names = {"nap": nap}
        exec(compile(f"def {name}():\n{chr(10) * gap} nap()", file, "exec"), names)
        names[name]()
        names.clear()


def long_function():
    source = "def long(a):\n" + " a += 1\n\n" * 300 + "\n" * 300 + " nap()"
    names = {"nap": nap}
    exec(compile(source, "long.py", "exec"), names)
    for _ in range(10):
        names["long"](0)


async def fetch():
    await asyncio.sleep(0)
    nap()


async def serve():
    for _ in range(10):
        await fetch()


def coroutines():
    async def both():
        await asyncio.gather(serve(), fetch())

    asyncio.run(both())


def threads():
    for path in range(8):
        group = [threading.Thread(target=left, args=(3, path + i)) for i in range(3)]
        for thread in group:
            thread.start()
        for thread in group:
            thread.join()


def forked():
    if child := os.fork():
        os.waitpid(child, 0)
        return
    views.clear()
    for path in range(10):
        left(3, path)
    print(json.dumps(views), flush=True)
    os._exit(0)


def crunch():
    end = time.monotonic() + 0.2
    while time.monotonic() < end:
        sorted(range(100), key=lambda number: -number)


def announce(frames):
    print(json.dumps([(scene, threading.get_native_id(), 0, 0, frames)]), flush=True)


def park():
    announce(look()) or sys.stdin.readline()


park()
for play in (maze, shapes, through_c, freed, long_function, coroutines, threads, forked, crunch):
    scene = play.__name__
    play()
print(json.dumps(views))
