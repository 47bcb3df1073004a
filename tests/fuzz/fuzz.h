/* What the libFuzzer targets share. A target aborts on a fault that no sanitizer would see. */
#ifndef SR_TESTS_FUZZ_FUZZ_H
#define SR_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* libFuzzer's interface. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Bytes that the holder frees. */
struct sr_fuzz_bytes {
    char *bytes;
    size_t size;
};

/* A stream over bytes that outlive it. */
FILE *sr_fuzz_open(const void *data, size_t size);

/* Runs rep on `data` as standard input, and returns its exit status. The command's words are
 * split at spaces; `argument` is one more, or NULL. `output` may be NULL too. */
int sr_fuzz_rep(const char *command, const char *argument, const void *data, size_t size,
                struct sr_fuzz_bytes *output);

/* Whatever is imported must be a trace that reads without an error. */
void sr_fuzz_import(const void *data, size_t size);

/* Runs a few of rep's reports on a trace, chosen by its hash, since all at once would leave a
 * search few tries a second. With SCHEDREC_FUZZ_ALL set it runs them all. */
void sr_fuzz_reports(const void *trace, size_t size);

#endif
