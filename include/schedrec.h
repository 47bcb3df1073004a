/* Marks requests for `rec --request marks:PROGRAM`. For C and C++; there is nothing to link.
 *
 *     SCHEDREC_BEGIN(checkout, id);   A request named "checkout" begins on this thread.
 *     SCHEDREC_LEAVE(id);             It leaves this thread, to wait in a queue or for an event.
 *     SCHEDREC_RESUME(id);            This thread takes it up.
 *     SCHEDREC_END(id);               It ends.
 *
 * The name is an identifier. The id is an integer or a pointer that no other open request of the
 * process has. It is evaluated once. Requests may overlap on one thread.
 *
 * A mark is one nop, and a USDT probe of the provider "schedrec" that other tracers can use too.
 * Where rec does not run, or if SCHEDREC_DISABLE is defined, it only evaluates the id. */
#ifndef SCHEDREC_H
#define SCHEDREC_H

#include <stdint.h>

#define SCHEDREC_BEGIN(name, id) SCHEDREC_MARK_("begin__" #name, id)
#define SCHEDREC_LEAVE(id) SCHEDREC_MARK_("leave", id)
#define SCHEDREC_RESUME(id) SCHEDREC_MARK_("resume", id)
#define SCHEDREC_END(id) SCHEDREC_MARK_("end", id)

#if !defined(SCHEDREC_DISABLE) && defined(__linux__) && defined(__LP64__) && \
    (defined(__x86_64__) || defined(__aarch64__))

/* The note has the nop's address, that of a section which all of a file's probes share, no
 * semaphore, and three strings. "?" discards it with a duplicate of an inline function. */
#define SCHEDREC_MARK_(probe, id)                                                              \
    __asm__ __volatile__("8471: nop\n"                                                         \
                         ".ifndef _.stapsdt.base\n"                                            \
                         ".pushsection .stapsdt.base,\"aG\",%%progbits,.stapsdt.base,comdat\n" \
                         ".weak _.stapsdt.base\n"                                              \
                         ".hidden _.stapsdt.base\n"                                            \
                         "_.stapsdt.base: .byte 0\n"                                           \
                         ".popsection\n"                                                       \
                         ".endif\n"                                                            \
                         ".pushsection .note.stapsdt,\"?\",%%note\n"                           \
                         ".balign 4\n"                                                         \
                         ".long 8, 8473f - 8472f, 3\n"                                         \
                         ".asciz \"stapsdt\"\n"                                                \
                         "8472: .quad 8471b, _.stapsdt.base, 0\n"                              \
                         ".asciz \"schedrec\", \"" probe "\", \"8@%0\"\n"                      \
                         "8473: .balign 4\n"                                                   \
                         ".popsection"                                                         \
                         :                                                                     \
                         : "r"((uint64_t)(id)))

#else
#define SCHEDREC_MARK_(probe, id) ((void)(id))
#endif

#endif
