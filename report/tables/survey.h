/* What the tables share: replaying each file of a call, and merging rows by name across them. */
#ifndef SR_REPORT_TABLES_SURVEY_H
#define SR_REPORT_TABLES_SURVEY_H

#include "base/map.h"
#include "report/input/input.h"
#include "report/print/table.h"
#include "report/replay/select.h"
#include "report/replay/thread_log.h"
#include "report/tables/tallies.h"

enum sr_grouping {
    SR_BY_THREAD,
    SR_BY_PROCESS,
    SR_BY_NAME,
    SR_BY_CGROUP,
};

extern const char *const sr_grouping_names[];

#define SR_GROUPING_OPTION                                                          \
    {                                                                               \
        .name = "by", .kind = SR_OPTION_CHOICE, .choices = sr_grouping_names,       \
        .help = "What a row stands for (default: thread; with several files, name)" \
    }

#define SR_SHORT_NAME_BYTES 16 /* As the kernel's. */
#define SR_SHORT_NAME UINT32_MAX

/* What a row stands for. It has no padding, so it can be part of a map's key. */
struct sr_group {
    uint32_t serial;    /* Tells apart the holders of one tid. */
    uint32_t tid, tgid; /* SR_NO_TID if the group has no one such id. */
    /* A name that fits is here, so that a million of them need not be in memory. See sr_group_name.
     */
    char short_name[SR_SHORT_NAME_BYTES];
    uint32_t name; /* In the survey's names, or SR_SHORT_NAME. */
};

struct sr_survey {
    struct sr_call *call;
    enum sr_grouping grouping;
    /* Text and stacks that outlive their file. Equal names have one id here. */
    struct sr_dict *names;
    uint32_t classes, facts; /* That any of the files has. */
    bool out_of_memory;

    /* Of the file being read. */
    struct sr_input *input;
    struct sr_replay *replay;
    size_t thread_data_offset, cpu_data_offset; /* Of the observer's own, in a shared pass. */
    struct sr_window window;
    struct sr_map merged_frames, merged_stacks;
    struct sr_thread_log threads; /* For `collect`. */
    sr_thread_set selected;       /* For a listing that has filters. */

    struct sr_table *table;
    struct sr_error error; /* Why a listing stopped, if its kind is set. */
};

/* Opens the table too, unless `spec` is NULL. Close the survey whether or not this succeeds. */
SR_MUST_CHECK bool sr_survey_open(struct sr_survey *survey, struct sr_call *call,
                                  const struct sr_table_spec *spec, struct sr_error *err);
void sr_survey_close(struct sr_survey *survey);
/* Reads SR_GROUPING_OPTION. */
SR_MUST_CHECK bool sr_survey_choose_grouping(struct sr_survey *survey, struct sr_error *err);

/* Replays each file whole, since later events can change what the window held. After each it
 * calls `collect` with the observer's context; also after a failure, which it may explain better.
 * Every replay here releases threads, so `collect` finds them in the log,
 * for which the observer's `gone` must be sr_survey_log_thread, or call it. */
SR_MUST_CHECK bool sr_survey_run(struct sr_survey *survey, const struct sr_observer *observer,
                                 bool (*collect)(void *context, struct sr_error *err),
                                 struct sr_error *err);
/* The context is the survey, or begins with it. */
bool sr_survey_log_thread(void *context, const struct sr_thread *thread);

/* For reports of one file that must know, while they read, which threads the filters select.
 * Preparing opens the file, and reads it once if there are such filters. */
SR_MUST_CHECK bool sr_survey_prepare(struct sr_survey *survey, struct sr_error *err);
SR_MUST_CHECK bool sr_survey_replay(struct sr_survey *survey, const struct sr_observer *observer,
                                    int64_t until_ns, struct sr_error *err);
/* The same, for an observer that prints with sr_survey_emit. */
SR_MUST_CHECK bool sr_survey_list(struct sr_survey *survey, const struct sr_observer *observer,
                                  int64_t until_ns, struct sr_error *err);
/* Stops the listing on a failed write, and when --top rows are out. Always true. */
bool sr_survey_emit(struct sr_survey *survey, const struct sr_cell *cells);

/* After sr_survey_prepare. NULL stands for an idle CPU. */
bool sr_survey_selects(const struct sr_survey *survey, const struct sr_thread *thread);
/* In `collect`. Here and below, SR_NO_THREAD stands for an idle CPU. */
bool sr_survey_selects_index(struct sr_survey *survey, uint32_t index);
/* Warns, and returns false, if no file has any of those classes. */
bool sr_survey_expect(const struct sr_survey *survey, uint32_t classes, const char *what);

/* These give ids in survey->names, and 0 for none. They note when memory runs out. */
uint32_t sr_survey_text(struct sr_survey *survey, const char *text);
uint32_t sr_survey_string(struct sr_survey *survey, uint32_t id_in_file);
uint32_t sr_survey_stack(struct sr_survey *survey, uint32_t id_in_file);

/* In `collect`. */
struct sr_group sr_survey_group(struct sr_survey *survey, uint32_t index,
                                enum sr_grouping grouping);
/* NULL for the group of no thread, or of no cgroup. It may point into the group. */
const char *sr_group_name(const struct sr_survey *survey, const struct sr_group *group);

/* sr_map_put, which notes when memory runs out. */
void *sr_survey_put(struct sr_survey *survey, struct sr_map *map, const void *key);

/* For a report that can share its pass, in place of `data`. */
static inline void *sr_survey_thread_data(const struct sr_survey *survey,
                                          const struct sr_thread *thread)
{
    return (char *)thread->data + survey->thread_data_offset;
}

static inline void *sr_survey_cpu_data(const struct sr_survey *survey, const struct sr_cpu *cpu)
{
    return (char *)cpu->data + survey->cpu_data_offset;
}

static inline bool sr_survey_merges(const struct sr_survey *survey)
{
    return survey->call->files.count > 1;
}

static inline bool sr_survey_has_cpu(const struct sr_survey *survey, uint32_t cpu)
{
    return !survey->call->filter.cpus.count || sr_filter_has_cpu(&survey->call->filter, cpu);
}

static inline struct sr_cell sr_survey_cell(const struct sr_survey *survey, uint32_t text)
{
    return sr_cell_text(sr_dict_string(survey->names, text));
}

/* Null for SR_NO_TID, and so for SR_NO_CPU. */
static inline struct sr_cell sr_cell_id(uint32_t id)
{
    return sr_cell_int_if(id != SR_NO_TID, id);
}

/* Both are null for no thread. */
struct sr_cell sr_cell_tid(const struct sr_thread *thread);
struct sr_cell sr_cell_thread_name(const struct sr_survey *survey, const struct sr_thread *thread);

static inline uint32_t sr_index_of(const struct sr_thread *thread)
{
    return thread ? thread->index : SR_NO_THREAD;
}

/* False if memory ran out. */
static inline bool sr_tally_add(struct sr_tally *tally, const struct sr_survey *survey,
                                int64_t duration_ns, struct sr_window when)
{
    if (sr_tally_would_lead(tally, duration_ns)) {
        tally->max_start_ns = when.from_ns - survey->input->start_ns;
        tally->max_end_ns = when.to_ns - survey->input->start_ns;
        tally->max_file = survey->input->path;
    }
    return sr_histogram_add(&tally->durations, duration_ns);
}

#endif
