/* What a reader has found out about its file. */
#ifndef SR_FORMAT_READ_STATUS_H
#define SR_FORMAT_READ_STATUS_H

#include "format/header.h"

#include <stddef.h>

#define SR_MAX_DAMAGE_NOTES 64
#define SR_MAX_LISTED_RECORDINGS 64

/* A file has several if one was appended to another. */
struct sr_recording {
    uint64_t offset, size;
    int64_t start_ns, end_ns;
};

struct sr_damage {
    uint64_t offset, size;
    int64_t start_ns, end_ns; /* The stretch of the trace that it may have held. */
    const char *cause;
};

struct sr_reader_status {
    uint32_t format_version;
    bool finished;                     /* It has its closing index. */
    size_t recording, recording_count; /* The one that is being read, from 1; and the file's. */
    struct sr_recording recordings[SR_MAX_LISTED_RECORDINGS];
    uint32_t recording_id; /* If it is 0, nothing proves that what follows damage belongs here. */
    uint64_t offset, size; /* Of this recording in the file. All other offsets count from it. */
    int64_t end_ns; /* The trace lasts from the header's start to here; events may be at it. */
    size_t segment_count;
    const struct sr_segment *segments;
    /* The rest grows as reading goes on. Reading a stretch again does not count it again. */
    uint64_t unknown_events, unknown_chunks; /* From a newer writer, and skipped. */
    size_t damage_count;                     /* The first SR_MAX_DAMAGE_NOTES have notes. */
    struct sr_damage damage[SR_MAX_DAMAGE_NOTES];
};

#endif
