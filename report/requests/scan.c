#include "report/requests/scan.h"

#include "report/replay/select.h"

#include <string.h>

struct pass {
    const struct sr_request_scan *scan;
    struct sr_request_tracker tracker;
    struct sr_replay *replay; /* Only if the filter picks threads. */
    struct sr_map gone;       /* The tids of selected threads that the replay has let go. */
    sr_request_visitor *visit;
    void *context;
};

bool sr_request_read_events(struct sr_reader *reader, struct sr_window window,
                            bool (*visit)(void *context, const struct sr_event *), void *context,
                            struct sr_error *err)
{
    const struct sr_event *events;
    size_t count;

    sr_reader_seek(reader, window.from_ns);
    do {
        if (!sr_reader_read(reader, &events, &count, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (events[i].time_ns >= window.to_ns)
                return true;
            if (!visit(context, &events[i]))
                return sr_fail_memory(err);
        }
    } while (count);
    return true;
}

static bool track(void *tracker, const struct sr_event *event)
{
    return sr_request_tracker_add(tracker, event);
}

bool sr_request_read_checkpoint(struct sr_reader *reader, int64_t from_ns,
                                struct sr_request_tracker *tracker, struct sr_error *err)
{
    sr_reader_seek(reader, from_ns);
    return sr_request_read_events(reader,
                                  (struct sr_window){from_ns, sr_reader_position(reader).start_ns},
                                  track, tracker, err);
}

static bool selects_thread(const struct pass *pass, uint32_t tid)
{
    const struct sr_thread *thread = sr_replay_find_thread(pass->replay, tid);

    return thread ? sr_filter_has_thread(pass->scan->choice.filter, pass->replay, thread)
                  : sr_map_find(&pass->gone, &tid) != NULL;
}

static bool selects(const struct pass *pass, const struct sr_request *request)
{
    const struct sr_request_choice *choice = &pass->scan->choice;
    const char *name = choice->name ? sr_dict_string(pass->scan->input->dict, request->name) : NULL;

    if (request->end_ns < choice->window.from_ns || request->start_ns >= choice->window.to_ns ||
        !sr_filter_has_cpu(choice->filter, request->cpu))
        return false;
    if (choice->name &&
        !(name && (strcmp(choice->name, name) == 0 || sr_glob_matches(choice->name, name))))
        return false;
    return !pass->replay || selects_thread(pass, request->end_tid) ||
           (request->tid != request->end_tid && selects_thread(pass, request->tid));
}

static bool on_request(void *context, const struct sr_request *request)
{
    const struct pass *pass = context;
    struct sr_request judged = *request;

    judged.selected = selects(pass, request);
    return pass->visit(pass->context, &judged);
}

static bool on_event(void *context, const struct sr_event *event)
{
    return sr_request_tracker_add(&((struct pass *)context)->tracker, event);
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct pass *pass = context;

    if (sr_filter_has_thread(pass->scan->choice.filter, pass->replay, thread))
        return sr_map_put(&pass->gone, &thread->tid) != NULL;
    sr_map_remove(&pass->gone, &thread->tid);
    return true;
}

static bool read_all(struct pass *pass, struct sr_error *err)
{
    struct sr_reader *reader = pass->scan->input->reader;
    const struct sr_observer observer = {
        .context = pass, .releases_threads = true, .event = on_event, .gone = on_gone};

    if (!sr_filter_picks_threads(pass->scan->choice.filter))
        return sr_request_read_events(reader, SR_WHOLE_TRACE, on_event, pass, err);
    pass->replay = sr_replay_new(reader, &observer);
    if (!pass->replay)
        return sr_fail_memory(err);
    return sr_request_read_checkpoint(reader, 0, &pass->tracker, err) &&
           sr_replay_run(pass->replay, SR_WHOLE_TRACE, err);
}

bool sr_request_scan(struct sr_request_scan *scan, sr_request_visitor *visit, void *context,
                     struct sr_error *err)
{
    struct pass pass = {
        .scan = scan, .gone = SR_MAP(uint32_t, char), .visit = visit, .context = context};
    struct sr_error own = {0};
    bool ok;

    err->kind = 0;
    pass.tracker = sr_request_tracker_new(on_request, &pass);
    ok = read_all(&pass, &own) &&
         (sr_request_tracker_finish(&pass.tracker, scan->input->end_ns) || sr_fail_memory(&own));
    if (!ok && !err->kind)
        *err = own;
    scan->left_out = pass.tracker.left_out;
    sr_request_tracker_free(&pass.tracker);
    sr_replay_free(pass.replay);
    sr_map_free(&pass.gone);
    return ok;
}
