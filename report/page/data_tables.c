/* Threads, CPUs, the heat map, losses, kernel work and locks. */
#include "format/schema.h"
#include "report/page/data.h"
#include "report/print/frames.h"
#include "report/replay/frames.h"

#define MOST_CASES_ROWS 300

static void write_delays(struct sr_page_data *data, const struct sr_page_thread *thread)
{
    const struct sr_histogram *delays = &thread->delays;
    struct sr_json *json = &data->json;
    int64_t start_ns = data->page->input->start_ns;
    uint64_t counted = 0;

    sr_json_uint(json, NULL, delays->count);
    sr_json_int(json, NULL, delays->total_ns);
    sr_json_int(json, NULL, sr_histogram_percentile(delays, 500));
    sr_json_int(json, NULL, sr_histogram_percentile(delays, 990));
    sr_json_int(json, NULL, delays->max_ns);
    sr_json_int(json, NULL, delays->count ? thread->worst_delay.start_ns - start_ns : 0);
    sr_json_int(json, NULL, delays->count ? thread->worst_delay.end_ns - start_ns : 0);
    sr_json_array(json, NULL);
    for (unsigned power = SR_DELAY_BIN_POWER + 1; counted < delays->count && power < 63; power++) {
        uint64_t below = sr_histogram_count_below(delays, power);

        sr_json_uint(json, NULL, below - counted);
        counted = below;
    }
    sr_json_end(json);
}

static void write_thread(struct sr_page_data *data, const struct sr_page_row *row)
{
    const struct sr_input *input = data->page->input;
    const struct sr_thread_record *thread = &row->thread;
    const struct sr_page_thread *own = &row->figures;
    const char *name = sr_dict_string(input->dict, thread->name);
    struct sr_json *json = &data->json;

    sr_json_array(json, NULL);
    sr_json_uint(json, NULL, thread->index);
    sr_json_uint(json, NULL, own->track);
    sr_json_uint(json, NULL, thread->tid);
    sr_json_int_if(json, NULL, thread->tgid != SR_NO_TID, thread->tgid);
    sr_data_text(data, NULL, name ? name : "");
    sr_data_text(data, NULL, sr_dict_string(input->dict, thread->cgroup));
    sr_data_instant(data, NULL, SR_MAX(thread->start_ns, input->from_ns));
    for (int state = 0; state < SR_STATES; state++)
        sr_json_int(json, NULL, own->state_ns[state]);
    sr_json_uint(json, NULL, own->voluntary);
    sr_json_uint(json, NULL, own->involuntary);
    sr_json_int_if(json, NULL, input->header->facts & SR_FACT_MIGRATIONS, (int64_t)own->migrations);
    write_delays(data, own);
    sr_json_end(json);
}

static bool write_threads(struct sr_page_data *data)
{
    struct sr_page *page = data->page;
    uint64_t limit = sr_data_size(data) + page->most_bytes / 5;
    size_t listed = 0;

    if (!sr_page_keep_rows(page, SIZE_MAX))
        return false;
    sr_data_table(data, "threads",
                  "index track tid tgid name cgroup start_ns running_ns runnable_ns throttled_ns "
                  "sleeping_ns blocked_ns unknown_ns voluntary_switches involuntary_switches "
                  "migrations count total_ns p50_ns p99_ns max_ns max_start_ns max_end_ns bins");
    for (; listed < page->rows.count && sr_data_size(data) < limit; listed++) {
        write_thread(data, &page->rows.items[listed]);
        if (!sr_thread_set_add(&page->listed, page->rows.items[listed].thread.index))
            return false;
    }
    sr_json_end(&data->json);
    if (!sr_page_keep_rows(page, listed))
        return false;
    sr_json_uint(&data->json, "unlisted_threads", page->unlisted_threads);
    return true;
}

static void write_cpus(struct sr_page_data *data)
{
    const struct sr_page *page = data->page;
    struct sr_json *json = &data->json;

    sr_data_table(data, "cpus", "cpu track busy_ns idle_ns unknown_ns offline_ns switches");
    for (size_t i = 0; i < sr_replay_cpu_count(page->replay); i++) {
        const struct sr_cpu *cpu = sr_replay_cpu_at(page->replay, i);
        const struct sr_page_cpu *own = cpu->data;

        if (!own->has_tracks)
            continue;
        sr_json_array(json, NULL);
        sr_json_uint(json, NULL, cpu->id);
        sr_json_uint(json, NULL, own->track);
        for (int use = 0; use < SR_USES; use++)
            sr_json_int(json, NULL, own->use_ns[use]);
        sr_json_uint(json, NULL, own->switches);
        sr_json_end(json);
    }
    sr_json_end(json);
}

#define CASES_KEYS "count total_ns max_ns max_start_ns max_end_ns thread cpu"

static void write_cases(struct sr_page_data *data, const struct sr_cases *cases)
{
    struct sr_json *json = &data->json;

    sr_json_uint(json, NULL, cases->count);
    sr_json_int(json, NULL, cases->total_ns);
    sr_json_int(json, NULL, cases->max_ns);
    sr_data_instant(data, NULL, cases->start_ns);
    sr_data_instant(data, NULL, cases->end_ns);
    sr_json_int(json, NULL, (int64_t)cases->thread - 1);
    sr_json_int(json, NULL, cases->cpu == SR_NO_CPU ? -1 : (int64_t)cases->cpu);
}

static void write_heat(struct sr_page_data *data)
{
    const struct sr_map *heat = &data->page->heat;

    sr_data_table(data, "heat", "column bin " CASES_KEYS);
    for (size_t i = 0; i < heat->count; i++) {
        const struct sr_heat_key *key = sr_map_key_at(heat, i);

        sr_json_array(&data->json, NULL);
        sr_json_uint(&data->json, NULL, key->column);
        sr_json_uint(&data->json, NULL, key->bin);
        write_cases(data, sr_map_value_at(heat, i));
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
}

static void write_losses(struct sr_page_data *data)
{
    const struct sr_map *losses = &data->page->losses;
    struct sr_json *json = &data->json;

    sr_data_table(data, "losses", "cpu cause sched start_ns end_ns count");
    for (size_t i = 0; i < losses->count; i++) {
        const struct sr_loss_key *key = sr_map_key_at(losses, i);
        const struct sr_cases *loss = sr_map_value_at(losses, i);

        sr_json_array(json, NULL);
        sr_json_int_if(json, NULL, key->cpu != SR_NO_CPU, key->cpu);
        sr_json_text(json, NULL, sr_loss_cause_names[key->cause]);
        sr_json_uint(json, NULL, key->sched);
        sr_data_instant(data, NULL, loss->start_ns);
        sr_data_instant(data, NULL, loss->end_ns);
        sr_json_uint(json, NULL, loss->count);
        sr_json_end(json);
    }
    sr_json_end(json);
}

static int64_t total_of_cases(const void *map, size_t index)
{
    const struct sr_cases *cases = sr_map_value_at(map, index);

    return cases->total_ns;
}

/* The keys' ids are names of the page. */
static bool write_ranked(struct sr_page_data *data, const char *name, const struct sr_map *map,
                         const char *(*class_name)(uint32_t group))
{
    size_t *order = sr_rank(map, map->count, total_of_cases);

    if (!order)
        return false;
    sr_data_table(data, name, "class name " CASES_KEYS);
    for (size_t i = 0; i < SR_MIN(map->count, MOST_CASES_ROWS); i++) {
        const struct sr_cases_key *key = sr_map_key_at(map, order[i]);

        sr_json_array(&data->json, NULL);
        sr_json_text(&data->json, NULL, class_name(key->group));
        sr_json_text(&data->json, NULL, sr_page_name_at(data->page, key->id - 1));
        write_cases(data, sr_map_value_at(map, order[i]));
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
    free(order);
    return true;
}

static const char *work_class_name(uint32_t work_class)
{
    return sr_work_class_names[work_class];
}

static bool write_locks(struct sr_page_data *data)
{
    struct sr_page *page = data->page;
    const struct sr_dict *dict = page->input->dict;
    struct sr_map callers = SR_MAP(struct sr_cases_key, struct sr_cases);
    bool ok = true;

    for (size_t i = 0; ok && i < page->locks.count; i++) {
        struct sr_cases_key key = *(const struct sr_cases_key *)sr_map_key_at(&page->locks, i);
        struct sr_frame_label label;
        struct sr_cases *cases;

        key.id = sr_page_add_name(page, sr_frame_name(dict, sr_lock_caller(dict, key.id), &label));
        cases = key.id ? sr_map_put(&callers, &key) : NULL;
        if (cases)
            sr_cases_merge(cases, sr_map_value_at(&page->locks, i));
        ok = cases != NULL;
    }
    ok = ok && write_ranked(data, "locks", &callers, sr_lock_type_name);
    sr_map_free(&callers);
    return ok;
}

bool sr_data_write_tables(struct sr_page_data *data)
{
    write_cpus(data);
    write_heat(data);
    write_losses(data);
    return write_threads(data) && write_ranked(data, "work", &data->page->work, work_class_name) &&
           write_locks(data);
}
