"""There a Go function without a frame keeps its return address in a register."""

import os

from guest.cross import cross_build
from guest.machine import run_guest
from support.binaries import contains, sleeps_of, tool

SOURCE = """package main
import "syscall"
func rise() { for i := 0; i < 20; i++ { syscall.Nanosleep(&syscall.Timespec{Nsec: 5e7}, nil) } }
func main() { rise() }
"""


def test_a_stripped_program_is_whole_and_has_its_inlined_calls(tmp_path):
    (tmp_path / "m.go").write_text(SOURCE)
    environment = os.environ | {"GOARCH": "arm64", "CGO_ENABLED": "0"}
    tool("go", "build", "-ldflags=-s -w", "-o", "proofer", "m.go", cwd=tmp_path, env=environment)
    programs = [cross_build("arm64") / "rec", tmp_path / "proofer"]
    settings = {"kernel": "6.1-arm64", "cpus": 1, "instruction_ns": 1}
    run_guest("rec -- proofer", tmp_path, programs=programs, **settings)
    stacks = [event["user_stack"] for event in sleeps_of(tmp_path / "trace.sched", "proofer")]
    chain = ["syscall.Nanosleep", "main.rise", "main.main", "runtime.main", "runtime.goexit"]
    assert sum(contains(stack or [], chain) for stack in stacks) >= 15
