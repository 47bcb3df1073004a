// A ticker lets 25 jobs a second through to a pool of goroutines. Others wait on slower timers.
package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"
)

func monotonicNs() int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

func main() {
	spans, _ := os.OpenFile(os.Getenv("SPANS"), os.O_WRONLY|os.O_APPEND, 0)
	jobs := make(chan int64)
	for i := 0; i < 16; i++ {
		go func() {
			for start := range jobs {
				sha256.Sum256(make([]byte, 500_000))
				fmt.Fprintln(spans, "request 0", start, monotonicNs())
			}
		}()
	}
	go func() {
		for range time.Tick(1500 * time.Millisecond) {
			jobs <- monotonicNs()
		}
	}()
	for range time.Tick(40 * time.Millisecond) {
		jobs <- monotonicNs()
	}
}
