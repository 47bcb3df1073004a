"""jobs.py MODE [ARGUMENT...]"""

import os
import sys
import time
from pathlib import Path

from span import span


def log_shipper():
    while os.read(0, 4096):
        time.sleep(0.15)


def checkpointer(path, frozen, thawed):
    while True:
        time.sleep(1.2)
        with span("frozen"):
            Path(path).write_text(frozen)
            time.sleep(0.45)
        Path(path).write_text(thawed)


def shopper(port):
    import pymysql

    database = pymysql.connect(host="127.0.0.1", port=int(port), database="shop", autocommit=True)
    while True:
        with span("request"):
            database.cursor().execute("SELECT * FROM stock")
            database.cursor().execute("UPDATE stock SET amount = amount + 1 WHERE id = 2")
        time.sleep(0.025)


globals()[sys.argv[1]](*sys.argv[2:])
