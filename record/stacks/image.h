/* An open handle on code that a process runs: a file or the vdso. It keeps working after the
 * process has exited or the file has been deleted. What it says of the file never changes, and the
 * threads that share it count their uses. */
#ifndef SR_RECORD_STACKS_IMAGE_H
#define SR_RECORD_STACKS_IMAGE_H

#include "format/dict.h"
#include "record/stacks/mapping.h"
#include "symbols/elf_file.h"

#include <stdatomic.h>
#include <sys/types.h>

struct sr_image {
    atomic_uint users;
    uint32_t tgid; /* The first process seen to run it. */
    struct sr_source source;
    struct sr_elf elf;   /* Zeroed if it is no ELF file. */
    uint64_t version;    /* A hash of the file's identity, size and time of modification. */
    int64_t modified_ns; /* On the monotonic clock. */
    struct {
        bool are_known;
        uint32_t set; /* A bit for each name source that recognises it. */
    } runtimes;       /* For runtimes.c alone. */
    char path[];
};

/* Each gives one use, or NULL. A file is opened only if it is the very one that was mapped. */
struct sr_image *sr_image_open_file(const struct sr_mapping *mapping,
                                    const struct sr_mapped_process *process);
struct sr_image *sr_image_open_vdso(void);

struct sr_image *sr_image_hold(struct sr_image *image);
/* Accepts NULL. */
void sr_image_release(struct sr_image *image);

/* False once the file has been written to or truncated. */
bool sr_image_is_intact(const struct sr_image *image);

#endif
