// Adds to view.go: the same call paths, which end in C code on the thread's own stack.
package main

// #include <unistd.h>
// __attribute__((noinline)) int doze(void) { return usleep(500) + 1; }
// __attribute__((noinline)) int listen_once(void *byte) { return read(0, byte, 1) + 1; }
import "C"
import "unsafe"

func napInC() {
	keep(look(), C.doze())
}

func parkInC() {
	C.listen_once(unsafe.Pointer(&announce(look())[0]))
}

func init() {
	park = parkInC
	scenes["through_c"] = func() {
		leaf = napInC
		maze()
		leaf = nap
	}
}
