/* Prints what the replay reports, a line each, for tests to compare with a model.
 * Usage: intervals FILE FROM_NS. The pass starts at the checkpoint before FROM_NS, and all times
 * count from the start of the trace. */
#include "format/schema.h"
#include "report/replay/replay.h"
#include "report/words/object.h"

#include <inttypes.h>

static const struct sr_dict *dict;

/* Span, tid, holder, when that let go or -1, whether the waker released it, kind, flags, words. */
static bool print_object(int64_t start_ns, const struct sr_interval *interval)
{
    const struct sr_object *object = interval->object;
    int64_t released_ns = sr_object_released_ns(object);
    struct sr_phrase phrase = {0};
    char *words;

    sr_say_object(&phrase, dict, object, true);
    if (!sr_phrase_take(&phrase, &words))
        return false;
    printf("object %" PRId64 " %" PRId64 " %" PRIu32 " %" PRIu32 " %" PRId64 " %d %s %" PRIu32
           " %s\n",
           interval->start_ns - start_ns, interval->end_ns - start_ns, interval->thread->tid,
           object->holder ? object->holder->tid : 0,
           released_ns == INT64_MAX ? -1 : released_ns - start_ns,
           interval->wake && interval->wake->released, sr_object_kind_names[object->kind],
           object->flags, words);
    free(words);
    return true;
}

static bool print_interval(void *start_ns, const struct sr_interval *interval)
{
    printf("thread %" PRId64 " %" PRId64 " %" PRIu32 " %s %" PRIu32 "\n",
           interval->start_ns - *(int64_t *)start_ns, interval->end_ns - *(int64_t *)start_ns,
           interval->thread->tid, sr_state_names[interval->state], interval->cpu);
    return !interval->object || print_object(*(int64_t *)start_ns, interval);
}

static bool print_cpu_interval(void *start_ns, const struct sr_cpu_interval *interval)
{
    printf("cpu %" PRId64 " %" PRId64 " %" PRIu32 " %s %" PRIu32 "\n",
           interval->start_ns - *(int64_t *)start_ns, interval->end_ns - *(int64_t *)start_ns,
           interval->cpu->id, sr_cpu_use_names[interval->use],
           interval->thread ? interval->thread->tid : 0);
    return true;
}

static bool print_pass(struct sr_reader *reader, int64_t from_ns, struct sr_error *err)
{
    int64_t start_ns = sr_reader_header(reader)->start_ns;
    const struct sr_observer observer = {.context = &start_ns,
                                         .releases_threads = true,
                                         .interval = print_interval,
                                         .cpu_interval = print_cpu_interval};
    struct sr_replay *replay = sr_replay_new(reader, &observer);
    bool done;

    dict = sr_reader_dict(reader);
    done = replay ? sr_replay_run(replay, (struct sr_window){start_ns + from_ns, INT64_MAX}, err)
                  : sr_fail_memory(err);

    if (done)
        printf("pass %" PRId64 " %" PRId64 "\n", sr_replay_totals(replay)->start_ns - start_ns,
               sr_replay_totals(replay)->end_ns - start_ns);
    sr_replay_free(replay);
    return done;
}

int main(int argc, char **argv)
{
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    struct sr_error err = {.message = "usage: intervals FILE FROM_NS"};
    struct sr_reader *reader = NULL;
    bool done = file && sr_reader_open(file, &reader, &err) &&
                print_pass(reader, strtoll(argv[2], NULL, 10), &err);

    if (!done)
        fprintf(stderr, "%s\n", err.message);
    sr_reader_free(reader);
    if (file)
        fclose(file);
    return !done;
}
