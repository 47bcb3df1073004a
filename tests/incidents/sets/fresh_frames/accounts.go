// accounts journal, or accounts PORT
package main

import (
	"bufio"
	"crypto/sha512"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func nowNs() int64 {
	const clockMonotonic = 1
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

//go:noinline
func appendEntry(journal *os.File) {
	for syscall.Flock(int(journal.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	syscall.Flock(int(journal.Fd()), syscall.LOCK_UN)
}

func keepJournal() {
	spans := must(os.OpenFile(os.Getenv("SPANS"), os.O_WRONLY|os.O_APPEND, 0))
	journal := must(os.OpenFile("journal", os.O_WRONLY|os.O_CREATE, 0o600))
	for {
		time.Sleep(20 * time.Millisecond)
		start := nowNs()
		appendEntry(journal)
		fmt.Fprintln(spans, "wait", 0, start, nowNs())
	}
}

//go:noinline
func stretchPassword(password []byte) [sha512.Size]byte {
	sum := sha512.Sum512(password)
	for start := time.Now(); time.Since(start) < 250*time.Millisecond; {
		for i := 0; i < 500; i++ {
			sum = sha512.Sum512(sum[:])
		}
	}
	return sum
}

func serveLogins(connection net.Conn) {
	defer connection.Close()
	for count, lines := 1, bufio.NewScanner(connection); lines.Scan(); count++ {
		if count%25 == 0 {
			stretchPassword(lines.Bytes())
		}
		fmt.Fprintln(connection, "ok")
	}
}

func main() {
	if os.Args[1] == "journal" {
		keepJournal()
	}
	listener := must(net.Listen("tcp", "127.0.0.1:"+os.Args[1]))
	for {
		go serveLogins(must(listener.Accept()))
	}
}
