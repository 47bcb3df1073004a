/* C++ and Rust names, as their programmers wrote them. */
#ifndef SR_SYMBOLS_DEMANGLE_H
#define SR_SYMBOLS_DEMANGLE_H

/* Takes over an allocated name, or NULL, and returns it or its replacement. Parameter lists and
 * Rust's hashes are left out, and a result is cut at SR_MAX_STRING_BYTES. */
char *sr_demangle(char *name);

#endif
