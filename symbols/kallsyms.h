/* The running kernel's symbols, from the text of /proc/kallsyms. A table never changes once
 * parsed, so threads may share it. */
#ifndef SR_SYMBOLS_KALLSYMS_H
#define SR_SYMBOLS_KALLSYMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct sr_kernel_symbol {
    const char *name;    /* Lives as long as the table, like the next. */
    const char *module;  /* "" for the kernel proper, and "bpf" for BPF programs. */
    uint64_t start, end; /* The end is the next symbol's start. */
    uint64_t base;       /* Where the module's text, or the BPF program, starts. */
    uint32_t flags;      /* Of enum sr_frame_flags. */
    bool is_code;
};

struct sr_kallsyms;

/* Skips malformed lines and hidden (zero) addresses. NULL if memory ran out. */
struct sr_kallsyms *sr_kallsyms_parse(FILE *text);
void sr_kallsyms_free(struct sr_kallsyms *table);

/* These accept a NULL table, which has no symbols. */
size_t sr_kallsyms_count(const struct sr_kallsyms *table);
/* The symbol that holds an address. */
bool sr_kallsyms_at(const struct sr_kallsyms *table, uint64_t address,
                    struct sr_kernel_symbol *symbol);
/* For walking all symbols, in order of address. */
struct sr_kernel_symbol sr_kallsyms_symbol(const struct sr_kallsyms *table, size_t index);
/* The first symbol of this name, by a linear search. */
bool sr_kallsyms_named(const struct sr_kallsyms *table, const char *name,
                       struct sr_kernel_symbol *symbol);

#endif
