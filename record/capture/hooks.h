/* The BPF object: chooses its programs, loads them and attaches them. */
#ifndef SR_RECORD_CAPTURE_HOOKS_H
#define SR_RECORD_CAPTURE_HOOKS_H

#include "base/array.h"
#include "record/capture/probe.h"

#include <stdio.h>

struct bpf_object;
struct bpf_program;

struct sr_loaded_hook {
    struct bpf_program *program;
    uint32_t lost_class; /* Of the events that it would have stored, had it not been skipped. */
    uint64_t skips;      /* As last read. */
};

/* Zeros are a closed one. */
struct sr_bpf {
    struct bpf_object *object;
    struct sr_settings *settings; /* May be changed until loading. */
    /* From loading on. */
    volatile struct sr_control *control;
    const volatile struct sr_last_sleep *last_sleeps;
    struct sr_cpu_slot *slots;                 /* By CPU. */
    int snapshot_link, waits_link, files_link; /* Of iterators. The last two only with objects. */
    bool was_refused;                          /* By the verifier, most likely. */
    int64_t call_ns;             /* What it costs the kernel to call a hook that does nothing. */
    unsigned softirq_link_count; /* 0 while their hooks are off. */
    /* Private. */
    struct sr_hooks *skeleton;
    size_t slots_bytes;
    void *image;     /* Our copy of the object's file. */
    FILE *small_btf; /* Until loading; NULL if libbpf is to use the kernel's own. */
    SR_ARRAY(struct sr_loaded_hook) hooks;
    SR_ARRAY(int) attachments;
};

/* What to load. */
struct sr_hook_choice {
    uint32_t classes;
    uint32_t vectors; /* A bit for each sr_vector. */
    uint32_t map_entries;
    bool has_idle_states, has_quiet_cpus;
};

/* The first tracepoint that a class needs and the kernel lacks, or NULL. */
const char *sr_bpf_missing_tracepoint(const struct sr_bpf *bpf, const struct sr_kernel *kernel,
                                      uint32_t class);
/* A bit for each sr_vector that the kernel has tracepoints for; only that of `name`, if given. */
uint32_t sr_bpf_vectors(const struct sr_kernel *kernel, const char *name);

/* Keeps libbpf from printing, unless that is asked for. Call it before any other use of that. */
void sr_bpf_quieten(void);
SR_MUST_CHECK bool sr_bpf_open(struct sr_bpf *bpf, const struct sr_kernel *kernel,
                               bool may_read_directly, struct sr_error *err);
/* Attaches too; the hooks record nothing until the control says so. */
SR_MUST_CHECK bool sr_bpf_load(struct sr_bpf *bpf, const struct sr_kernel *kernel,
                               const struct sr_hook_choice *choice, struct sr_error *err);
void sr_bpf_close(struct sr_bpf *bpf);

SR_MUST_CHECK bool sr_bpf_hook_softirqs(struct sr_bpf *bpf, struct sr_error *err);
void sr_bpf_unhook_softirqs(struct sr_bpf *bpf);

int sr_bpf_rings_fd(const struct sr_bpf *bpf);
int sr_bpf_focus_fd(const struct sr_bpf *bpf);
int sr_bpf_waits_fd(const struct sr_bpf *bpf);

/* Samples one CPU for as long as the returned descriptor is open. -1, with errno set, if not. */
int sr_bpf_sample_cpu(const struct sr_bpf *bpf, uint32_t cpu, uint32_t hz);

/* How often the kernel has skipped a hook that was already running, since the last call. */
uint64_t sr_bpf_take_skips(struct sr_loaded_hook *hook);

struct sr_iterated {
    uint8_t *items;
    size_t count, capacity;
};

/* Runs an iterator, and replaces the contents of `out` with what it wrote. */
SR_MUST_CHECK bool sr_bpf_iterate(int link, struct sr_iterated *out, struct sr_error *err);

#endif
