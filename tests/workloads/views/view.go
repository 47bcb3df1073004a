// Sleeps at many call paths, and prints what runtime.Callers says of each. See support/views.py.
package main

import (
	"encoding/json"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

var views [][]any
var scene = "parked"
var scenes = map[string]func(){"maze": maze, "shapes": shapes, "crunch": crunch}

func monotonicNs() int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

// Call it on the line that waits.
func look() []any {
	var seen [][]any
	pcs := make([]uintptr, 64)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		seen = append(seen, []any{frame.Function, frame.File, frame.Line})
	}
	return []any{scene, syscall.Gettid(), monotonicNs(), 0, seen}
}

func keep(view []any, _ any) {
	view[3] = monotonicNs()
	views = append(views, view)
}

func announce(view []any) []byte {
	json.NewEncoder(os.Stdout).Encode([][]any{view})
	return make([]byte, 1)
}

func nap() {
	keep(look(), syscall.Nanosleep(&syscall.Timespec{Nsec: 500e3}, nil))
}

var leaf = nap

func left(turns, path int) {
	if turns == 0 {
		leaf()
	} else if path&1 == 0 {
		left(turns-1, path>>1)
	} else {
		right(turns-1, path>>1)
	}
}

// Small enough to be inlined.
func right(turns, path int) { turn(turns, path) }

//go:noinline
func turn(turns, path int) { left(turns, path) }

func maze() {
	for path := 0; path < 64; path++ {
		left(5, path%32)
		if path == 31 {
			time.Sleep(40 * time.Millisecond)
		}
	}
}

type cart struct{}

func (*cart) total()      { inner() }
func inner()              { nap() }
func each[T any](item *T) { func() { new(cart).total() }() }

func shapes() {
	for i := 0; i < 10; i++ {
		each(&i)
		each(&scene)
	}
}

var kept []*[64]int

func crunch() {
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; kept = nil {
		for i := 0; i < 1000; i++ {
			kept = append(kept, new([64]int))
		}
	}
}

var park = func() { syscall.Read(0, announce(look())) }

func main() {
	runtime.LockOSThread()
	park()
	for name, play := range scenes {
		scene = name
		play()
	}
	json.NewEncoder(os.Stdout).Encode(views)
}
