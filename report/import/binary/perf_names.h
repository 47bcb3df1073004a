/* Names for perf's frames, from files on this machine: perf's own copies under ~/.debug, and the
 * originals. A file is used only if it is provably the one that ran. */
#ifndef SR_REPORT_IMPORT_BINARY_PERF_NAMES_H
#define SR_REPORT_IMPORT_BINARY_PERF_NAMES_H

#include "report/import/binary/perf_file.h"
#include "symbols/kallsyms.h"

#include <time.h>

struct sr_perf_binary {
    uint32_t index, path, module;
    bool is_anonymous;
    struct sr_perf_build_id build_id; /* Or, if its size is 0, the next two. */
    uint64_t device, inode;           /* The device is its major, shifted by 32, and its minor. */
    SR_ARRAY(uint32_t) frames;
};

struct sr_perf_kernel {
    uint64_t end;
    uint64_t anchor; /* The address of a symbol, which moves with each boot. */
    char anchor_name[32];
    struct sr_perf_build_id build_id;
    uint64_t shift; /* From the recorded addresses to those of the symbols that were found. */
};

/* NULL if that kernel's are not at hand. Sets the shift. */
struct sr_kallsyms *sr_perf_find_kallsyms(struct sr_perf_kernel *kernel);
/* `written_at` is the time of perf's file, or 0. False if memory ran out. */
SR_MUST_CHECK bool sr_perf_name_frames(const struct sr_perf_binary *binary, struct sr_dict *dict,
                                       time_t written_at);

#endif
