"""Real SQL engines. Each runs statements in a folder, and gives the rows of every SELECT."""

import json

import pytest

from guest.packages import cached, conda_prefix, require
from support.programs import run

DUCKDB = "duckdb-cli=1.5"
# ClickHouse's own build of its engine as a library. Debian's server is of 2018.
CHDB = "chdb@3.4.0"
CHDB_DRIVER = """
const session = new (require("chdb").Session)();
session.query("SET output_format_json_quote_64bit_integers = 0");
const statements = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(statements.map(sql => session.query(sql, "JSONEachRow"))));
session.cleanup();
"""


def _is_query(statement):
    return statement.lstrip().startswith(("SELECT", "WITH"))


def duckdb(statements, folder):
    script = "".join(
        f"COPY ({statement}) TO 'result-{index}.json';\n"
        if _is_query(statement)
        else f"{statement};\n"
        for index, statement in enumerate(statements)
    )
    run(conda_prefix(DUCKDB) / "bin/duckdb", "-bail", input=script, cwd=folder)
    return [
        _rows((folder / f"result-{index}.json").read_text())
        for index, statement in enumerate(statements)
        if _is_query(statement)
    ]


def clickhouse(statements, folder):
    def install(prefix):
        run(require("npm", "npm"), "install", "--silent", "--prefix", prefix, CHDB, timeout=900)

    environment = {"NODE_PATH": str(cached(CHDB, install) / "node_modules"), "TZ": "Asia/Tokyo"}
    command = (require("node", "nodejs"), "-e", CHDB_DRIVER)
    outputs = run(*command, input=json.dumps(statements), cwd=folder, env=environment).stdout
    pairs = zip(statements, json.loads(outputs), strict=True)
    return [_rows(output) for statement, output in pairs if _is_query(statement)]


def _rows(text):
    return [json.loads(line) for line in text.split("\n") if line]


ENGINES = [
    pytest.param(duckdb, id="DuckDB"),
    pytest.param(clickhouse, id="ClickHouse", marks=pytest.mark.slow),
]
