/* A mapping of code, its file and its process; and how the kernel writes one down. */
#ifndef SR_RECORD_STACKS_MAPPING_H
#define SR_RECORD_STACKS_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SR_NEVER INT64_MAX
#define SR_VDSO_PATH "[vdso]"

struct sr_file_id {
    uint64_t device, inode;
    uint64_t generation; /* 0 if not known. */
};

struct sr_mapped_file {
    struct sr_file_id id;
    uint64_t hash; /* Of the id and the path. */
    size_t users;
    uint32_t parent_tgid; /* Of the process that was charged for it. */
    char path[];          /* As the process saw it. "" for anonymous memory. */
};

struct sr_mapping {
    uint64_t start, end, offset;
    int64_t born_ns, died_ns;
    int64_t seen_ns;             /* The file was mapped by this time. */
    struct sr_mapped_file *file; /* Valid until sr_spaces_prune. */
};

/* As the kernel reports one. */
struct sr_new_mapping {
    uint64_t start, end, offset;
    struct sr_file_id id;
    const char *path;
    bool is_moved; /* The kernel calls it anonymous, but it is a copy of this part of the file. */
};

/* One run of one program. */
struct sr_mapped_process {
    uint32_t tgid, parent_tgid;
    uint64_t serial;
    uint32_t files;       /* How many mappings of files it has had. */
    int64_t last_file_ns; /* When the latest came. */
};

/* Sets the path from the kernel's text, which it may shorten, once the other fields are set. */
void sr_mapping_set_path(struct sr_new_mapping *mapping, char *text);
/* One line of a list of mappings, which keeps the path. */
bool sr_mapping_parse(char *line, struct sr_new_mapping *mapping, bool *is_code);

/* Sets of mappings, or of processes, are Bloom filters of one word. */
static inline uint64_t sr_set_bit(uint64_t number)
{
    return UINT64_C(1) << (number * UINT64_C(0x9e3779b97f4a7c15) >> 58);
}

#endif
