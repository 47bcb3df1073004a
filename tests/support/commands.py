"""Calls that between them use every command of rep that reads a trace, to standard output."""

CALLS = [
    call.split()
    for call in (
        *(
            "summary",
            "summary --json",
            "waits",
            "info",
            "info --json",
            "check",
            "dump",
            "dump --json",
        ),
        *("threads", "threads --csv", "latency", "latency --json", "cpus", "wakeups", "timehist"),
        *("map", "stacks", "stacks --waker --folded", "kwork", "kwork --latency", "locks"),
        *("requests", "requests --json"),
        *("why --name *", "why --name * --json", "cut -o -", "redact -o -", "html -o -"),
        *(f"export --format {name} -o -" for name in ("perfetto", "pprof", "ftrace")),
    )
]
