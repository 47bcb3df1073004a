#include "report/tables/shared_pass.h"

#include "report/tables/survey.h"

#include <assert.h>

/* Each callback of an observer, with its parameters and arguments after the context. */
#define CALLBACKS(X)                                                            \
    X(interval, (const struct sr_interval *a), (a))                             \
    X(delay, (const struct sr_delay *a), (a))                                   \
    X(cpu_interval, (const struct sr_cpu_interval *a), (a))                     \
    X(handover, (const struct sr_handover *a), (a))                             \
    X(migration, (const struct sr_thread *a, const struct sr_event *b), (a, b)) \
    X(work, (const struct sr_work_run *a), (a))                                 \
    X(interrupt, (const struct sr_interrupt_slice *a), (a))                     \
    X(skipped, (const struct sr_skipped_runs *a), (a))                          \
    X(lock, (const struct sr_lock_wait *a), (a))                                \
    X(sample, (const struct sr_thread *a, const struct sr_event *b), (a, b))    \
    X(loss, (const struct sr_event *a), (a))                                    \
    X(counter, (const struct sr_event *a, uint64_t b), (a, b))                  \
    X(anomaly, (const struct sr_anomaly *a), (a))                               \
    X(event, (const struct sr_event *a), (a))                                   \
    X(gone, (const struct sr_thread *a), (a))

#define BARE(...) __VA_ARGS__

#define POINTER(name, parameters, arguments) void (*(name))(void);
struct listed_callbacks {
    CALLBACKS(POINTER)
};
_Static_assert(offsetof(struct sr_observer, interval) + sizeof(struct listed_callbacks) ==
                   sizeof(struct sr_observer),
               "each callback of an observer is listed here");

struct sr_shared_pass {
    const struct sr_call *call;
    const struct sr_shared_pass_spec *spec;
    struct sr_survey *surveys[SR_MAX_SHARED_TABLES];
    size_t survey_count;
    struct sr_observer all;
    /* For each callback, those who have it. A NULL function ends a list. */
#define LISTENERS(name, parameters, arguments)     \
    struct {                                       \
        bool (*function)(void *, BARE parameters); \
        void *context;                             \
    }(name)[SR_MAX_SHARED_TABLES + 2];
    CALLBACKS(LISTENERS)
};

#define TELL_ALL(name, parameters, arguments)                                    \
    static bool tell_##name(void *context, BARE parameters)                      \
    {                                                                            \
        const struct sr_shared_pass *pass = context;                             \
        bool ok = true;                                                          \
                                                                                 \
        for (size_t i = 0; pass->name[i].function; i++)                          \
            ok &= pass->name[i].function(pass->name[i].context, BARE arguments); \
        return ok;                                                               \
    }
CALLBACKS(TELL_ALL)

static size_t aligned(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

static void add_observer(struct sr_shared_pass *pass, const struct sr_observer *observer)
{
#define ADD_LISTENER(name, parameters, arguments)  \
    for (size_t i = 0; observer->name; i++) {      \
        if (pass->name[i].function)                \
            continue;                              \
        pass->name[i].function = observer->name;   \
        pass->name[i].context = observer->context; \
        pass->all.name = tell_##name;              \
        break;                                     \
    }
    CALLBACKS(ADD_LISTENER)
    pass->all.thread_data_bytes += aligned(observer->thread_data_bytes);
    pass->all.cpu_data_bytes += aligned(observer->cpu_data_bytes);
}

static bool replay(struct sr_shared_pass *pass, struct sr_error *err)
{
    const struct sr_shared_pass_spec *spec = pass->spec;

    *spec->replay = sr_replay_new(pass->call->lent_input->reader, &pass->all);
    if (!*spec->replay)
        return sr_fail_memory(err);
    for (size_t i = 0; i < pass->survey_count; i++)
        pass->surveys[i]->replay = *spec->replay;
    return sr_replay_run(*spec->replay, SR_WHOLE_TRACE, err) &&
           spec->replayed(spec->observer.context, err);
}

static bool go_on(struct sr_shared_pass *pass, struct sr_error *err)
{
    const struct sr_shared_table *table = &pass->spec->tables[pass->survey_count];
    struct sr_call call = *pass->call;

    if (pass->survey_count == pass->spec->table_count)
        return replay(pass, err);
    call.arguments.count = 0;
    call.filter = (struct sr_filter){0};
    call.out.format = SR_FORMAT_CSV;
    call.out.sink = &table->sink;
    call.is_muted = true;
    call.shared_pass = pass;
    return table->command->run(&call, err);
}

bool sr_shared_pass_join(struct sr_survey *survey, const struct sr_observer *observer,
                         struct sr_error *err)
{
    struct sr_shared_pass *pass = survey->call->shared_pass;

    survey->thread_data_offset = pass->all.thread_data_bytes;
    survey->cpu_data_offset = pass->all.cpu_data_bytes;
    pass->surveys[pass->survey_count++] = survey;
    add_observer(pass, observer);
    return go_on(pass, err);
}

bool sr_shared_pass_run(const struct sr_call *call, const struct sr_shared_pass_spec *spec,
                        struct sr_error *err)
{
    struct sr_shared_pass pass = {
        .call = call, .spec = spec, .all = {.context = &pass, .releases_threads = true}};

    assert(spec->table_count <= SR_MAX_SHARED_TABLES);
    add_observer(&pass, &spec->observer);
    return go_on(&pass, err);
}
