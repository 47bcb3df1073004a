#include "report/tables/survey.h"

#include "report/print/frames.h"
#include "report/tables/shared_pass.h"

#include <string.h>

const char *const sr_grouping_names[] = {"thread", "process", "name", "cgroup", NULL};

bool sr_survey_open(struct sr_survey *survey, struct sr_call *call,
                    const struct sr_table_spec *spec, struct sr_error *err)
{
    *survey = (struct sr_survey){
        .call = call,
        .names = sr_dict_new(),
        .threads.filter = &call->filter,
        .merged_frames = SR_MAP(uint32_t, uint32_t),
        .merged_stacks = SR_MAP(uint32_t, uint32_t),
    };
    if (!survey->names)
        return sr_fail_memory(err);
    return !spec || sr_table_open(&call->out, spec, &survey->table, err);
}

static void close_file(struct sr_survey *survey)
{
    if (!survey->call->shared_pass)
        sr_replay_free(survey->replay);
    sr_input_close(survey->input);
    survey->replay = NULL;
    survey->input = NULL;
    sr_thread_log_free(&survey->threads);
    sr_map_free(&survey->merged_frames);
    sr_map_free(&survey->merged_stacks);
}

void sr_survey_close(struct sr_survey *survey)
{
    close_file(survey);
    sr_table_free(survey->table);
    sr_dict_free(survey->names);
    sr_array_free(&survey->selected);
}

bool sr_survey_choose_grouping(struct sr_survey *survey, struct sr_error *err)
{
    bool merges = sr_survey_merges(survey);

    survey->grouping =
        (enum sr_grouping)sr_call_number(survey->call, "by", merges ? SR_BY_NAME : SR_BY_THREAD);
    if (merges && survey->grouping < SR_BY_NAME)
        return sr_fail(err, SR_USAGE,
                       "--by %s needs one file, since ids differ between recordings; "
                       "use --by name or --by cgroup",
                       sr_grouping_names[survey->grouping]);
    return true;
}

static bool open_file(struct sr_survey *survey, size_t index, struct sr_error *err)
{
    const struct sr_input *input;

    if (!sr_input_open(survey->call, index, &survey->input, err))
        return false;
    input = survey->input;
    survey->classes |= input->header->classes;
    survey->facts |= input->header->facts;
    /* The trace's last instant belongs to a window that reaches it. */
    survey->window = (struct sr_window){input->from_ns,
                                        input->to_ns == input->end_ns ? INT64_MAX : input->to_ns};
    return true;
}

bool sr_survey_replay(struct sr_survey *survey, const struct sr_observer *observer,
                      int64_t until_ns, struct sr_error *err)
{
    struct sr_observer releasing = *observer;

    if (survey->call->shared_pass)
        return sr_shared_pass_join(survey, observer, err);
    releasing.releases_threads = true;
    sr_replay_free(survey->replay);
    survey->replay = sr_replay_new(survey->input->reader, &releasing);
    if (!survey->replay)
        return sr_fail_memory(err);
    return sr_replay_run(survey->replay, (struct sr_window){0, until_ns}, err) ||
           sr_fail_within(err, "%s", survey->input->name);
}

bool sr_survey_log_thread(void *context, const struct sr_thread *thread)
{
    struct sr_survey *survey = context;

    return sr_thread_log_add(&survey->threads, survey->replay, thread);
}

bool sr_survey_run(struct sr_survey *survey, const struct sr_observer *observer,
                   bool (*collect)(void *context, struct sr_error *err), struct sr_error *err)
{
    for (size_t i = 0; i < survey->call->files.count; i++) {
        bool done = open_file(survey, i, err) && sr_survey_replay(survey, observer, INT64_MAX, err);

        done = survey->replay && collect(observer->context, err) && done &&
               sr_store_check(&survey->threads.records, err);
        close_file(survey);
        if (!done)
            return false;
        if (survey->out_of_memory)
            return sr_fail_memory(err);
    }
    return true;
}

static bool note_if_selected(void *context, const struct sr_thread *thread)
{
    struct sr_survey *survey = context;

    return !sr_filter_has_thread(&survey->call->filter, survey->replay, thread) ||
           sr_thread_set_add(&survey->selected, thread->index);
}

bool sr_survey_prepare(struct sr_survey *survey, struct sr_error *err)
{
    const struct sr_observer look_ahead = {.context = survey, .gone = note_if_selected};

    if (sr_survey_merges(survey))
        return sr_fail(err, SR_USAGE, "this listing takes one file, not %zu",
                       survey->call->files.count);
    if (!open_file(survey, 0, err))
        return false;
    return !sr_filter_picks_threads(&survey->call->filter) ||
           sr_survey_replay(survey, &look_ahead, INT64_MAX, err);
}

bool sr_survey_list(struct sr_survey *survey, const struct sr_observer *observer, int64_t until_ns,
                    struct sr_error *err)
{
    sr_input_hide_progress(survey->input);
    if (!sr_survey_replay(survey, observer, until_ns, err))
        return false;
    if (survey->error.kind)
        *err = survey->error;
    return !survey->error.kind;
}

bool sr_survey_emit(struct sr_survey *survey, const struct sr_cell *cells)
{
    if (survey->error.kind || !sr_table_add(survey->table, cells, &survey->error) ||
        sr_table_is_full(survey->table))
        sr_replay_stop(survey->replay);
    return true;
}

bool sr_survey_selects(const struct sr_survey *survey, const struct sr_thread *thread)
{
    if (!thread)
        return !sr_filter_names_threads(&survey->call->filter);
    return !sr_filter_picks_threads(&survey->call->filter) ||
           sr_thread_set_has(&survey->selected, thread->index);
}

bool sr_survey_selects_index(struct sr_survey *survey, uint32_t index)
{
    if (index == SR_NO_THREAD)
        return !sr_filter_names_threads(&survey->call->filter);
    return !sr_filter_picks_threads(&survey->call->filter) ||
           sr_thread_log_get(&survey->threads, index).selected;
}

bool sr_survey_expect(const struct sr_survey *survey, uint32_t classes, const char *what)
{
    if (!(survey->classes & classes))
        sr_call_warn(survey->call, "%s were not recorded", what);
    return survey->classes & classes;
}

static uint32_t checked(struct sr_survey *survey, uint32_t id)
{
    survey->out_of_memory |= !id;
    return id;
}

void *sr_survey_put(struct sr_survey *survey, struct sr_map *map, const void *key)
{
    void *value = sr_map_put(map, key);

    survey->out_of_memory |= !value;
    return value;
}

uint32_t sr_survey_text(struct sr_survey *survey, const char *text)
{
    return text ? checked(survey, sr_dict_add_string(survey->names, text, SIZE_MAX)) : 0;
}

uint32_t sr_survey_string(struct sr_survey *survey, uint32_t id_in_file)
{
    return sr_survey_text(survey, sr_dict_string(survey->input->dict, id_in_file));
}

static uint32_t merge_frame(struct sr_survey *survey, uint32_t id_in_file)
{
    uint32_t *id = sr_survey_put(survey, &survey->merged_frames, &id_in_file);
    struct sr_frame_label label;
    struct sr_frame frame = {0};

    if (!id || *id)
        return id ? *id : 0;
    frame.name = sr_survey_text(survey, sr_frame_name(survey->input->dict, id_in_file, &label));
    frame.offset = frame.name; /* A frame's identity is its place, not its name. */
    return *id = checked(survey, sr_dict_add_frame(survey->names, &frame));
}

uint32_t sr_survey_stack(struct sr_survey *survey, uint32_t id_in_file)
{
    const struct sr_stack *stack = sr_dict_stack(survey->input->dict, id_in_file);
    uint32_t *id = stack ? sr_survey_put(survey, &survey->merged_stacks, &id_in_file) : NULL;
    uint32_t frames[SR_MAX_STACK_FRAMES];

    if (!id || *id)
        return id ? *id : 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        frames[i] = merge_frame(survey, stack->frames[i]);
    return *id =
               checked(survey, sr_dict_add_stack(survey->names, (enum sr_stack_status)stack->status,
                                                 frames, stack->depth));
}

static void name_group(struct sr_survey *survey, struct sr_group *group, uint32_t id_in_file)
{
    const char *name = sr_dict_string(survey->input->dict, id_in_file);
    size_t size = name ? strlen(name) : 0;

    group->name = size < sizeof(group->short_name) ? SR_SHORT_NAME : sr_survey_text(survey, name);
    if (size && size < sizeof(group->short_name))
        memcpy(group->short_name, name, size);
}

struct sr_group sr_survey_group(struct sr_survey *survey, uint32_t index, enum sr_grouping grouping)
{
    struct sr_group group = {.tid = SR_NO_TID, .tgid = SR_NO_TID};
    struct sr_thread_record thread;

    if (index == SR_NO_THREAD)
        return group;
    thread = sr_thread_log_get(&survey->threads, index);
    if (grouping == SR_BY_CGROUP) {
        group.name = sr_survey_string(survey, thread.cgroup);
        return group;
    }
    if (grouping == SR_BY_PROCESS && thread.tgid != SR_NO_TID) {
        if (thread.leader_index != SR_NO_THREAD)
            thread = sr_thread_log_get(&survey->threads, thread.leader_index);
        group.serial = thread.index;
        group.tgid = thread.tgid;
    } else if (grouping != SR_BY_NAME) {
        group = (struct sr_group){.serial = thread.index, .tid = thread.tid, .tgid = thread.tgid};
    }
    name_group(survey, &group, thread.name);
    return group;
}

const char *sr_group_name(const struct sr_survey *survey, const struct sr_group *group)
{
    return group->name == SR_SHORT_NAME ? group->short_name
                                        : sr_dict_string(survey->names, group->name);
}

struct sr_cell sr_cell_tid(const struct sr_thread *thread)
{
    return sr_cell_id(thread ? thread->tid : SR_NO_TID);
}

struct sr_cell sr_cell_thread_name(const struct sr_survey *survey, const struct sr_thread *thread)
{
    return sr_cell_text(thread ? sr_replay_thread_name(survey->replay, thread) : NULL);
}
