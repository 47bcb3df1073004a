/* Stands in for the kernel: writes numbered switches through the real writer to a sink, in a
 * scratch folder, and reads back what reached a file. */
#ifndef SR_TESTS_RECORDING_FIXTURE_H
#define SR_TESTS_RECORDING_FIXTURE_H

#include "base/units.h"
#include "format/writer.h"

#define FEED_START_NS (1000 * SR_SECOND)
#define FEED_ROUND_NS (100 * SR_MS)
#define FEED_ROUND_SWITCHES 200
#define FEED_SEGMENT_NS (5 * FEED_ROUND_NS)

struct feed {
    struct sr_dict *dict;
    struct sr_writer *writer;
    int64_t now_ns;
};

SR_MUST_CHECK bool feed_open(struct feed *feed, struct sr_sink sink, struct sr_error *err);
SR_MUST_CHECK bool feed_round(struct feed *feed, struct sr_error *err);
SR_MUST_CHECK bool feed_finish(struct feed *feed, struct sr_error *err);
void feed_free(struct feed *feed);

struct reading {
    bool finished;
    bool faithful; /* It opened, and has every switch of its span, with no loss and all names. */
    int64_t start_ns, end_ns;
    uint64_t size, switches;
};

struct reading read_back(const char *path);

/* Makes an empty folder the current one, and removes it again. */
void scratch_enter(void);
void scratch_leave(void);
unsigned scratch_count_files(void);
void scratch_write(const char *path, const char *text);
bool scratch_holds(const char *path, const char *text);

#endif
