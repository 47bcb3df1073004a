// shop PORT healthy|mutex
package main

import (
	"fmt"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

var prices sync.Mutex
var spans, _ = os.OpenFile(os.Getenv("SPANS"), os.O_WRONLY|os.O_APPEND, 0)

func monotonicNs() int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

//go:noinline
func fetchPrices() {
	left := syscall.NsecToTimespec(300e6)
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}

//go:noinline
func refreshPrices() {
	prices.Lock()
	start := monotonicNs()
	fetchPrices()
	prices.Unlock()
	fmt.Fprintln(spans, "hold 0", start, monotonicNs())
}

//go:noinline
func getPrice(reply http.ResponseWriter, _ *http.Request) {
	prices.Lock()
	prices.Unlock()
	reply.Write([]byte("ok\n"))
}

func main() {
	if os.Args[2] == "mutex" {
		go func() {
			for {
				time.Sleep(900 * time.Millisecond)
				refreshPrices()
			}
		}()
	}
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(getPrice)))
}
