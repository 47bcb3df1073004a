/* Turns the tree's nodes into rows. Nodes that would read alike share one, so that a pool of
 * workers or a thousand short processes take a line. */
#include "report/explain/words/describe.h"
#include "report/spill/totals.h"

#include <string.h>

const char *const sr_step_names[] = {
    "running", "runnable", "throttled", "asleep", "io",      "lock",  "unborn", "late",
    "rival",   "holder",   "idle",      "irq",    "softirq", "timer", "device", "unwoken",
    "unknown", "fold",     "queued",    "steal",  "reclaim", "cycle", NULL,
};

struct row_key {
    uint64_t name, what, function; /* Hashes. */
    uint32_t parent, kind;
    uint32_t cgroup, inferred;
    struct sr_object_key object;
    uint32_t priority, recorder; /* The first is a rival's. */
};

struct row {
    struct sr_step step;
    struct sr_node total;
    int64_t best_ns;
    uint32_t id, parent, best_node, cpu_count;
    size_t next_place; /* In the output, for its next child. */
};

struct member {
    uint32_t row, id;
};

struct rows {
    struct sr_tree *tree;
    const struct sr_dict *dict;
    struct sr_map map, cpus;
    struct sr_totals threads; /* A set of struct member. */
    uint32_t *row_of_node;
};

static uint64_t hash_text(const char *text)
{
    return text ? sr_hash_bytes(text, strlen(text)) : 0;
}

static void free_words(struct sr_step *step)
{
    free(step->what);
    free(step->function);
    free(step->on);
    free(step->detail);
    free(step->note);
    step->what = step->function = step->on = step->detail = step->note = NULL;
}

static void add_idle(struct sr_idle_beside *total, struct sr_idle_beside part)
{
    int64_t ns = total->ns + part.ns;

    if (part.longest_ns > total->longest_ns)
        *total = part;
    total->ns = ns;
}

/* The longest node speaks for the row. */
static void merge_node(struct row *row, const struct sr_node *node, struct sr_step *words)
{
    struct sr_node sum = row->total;

    if (node->ns > row->best_ns) {
        struct sr_step old = row->step;

        row->best_ns = node->ns;
        row->best_node = node->id;
        row->total = *node;
        row->step = *words;
        *words = old;
    }
    row->total.ns = sum.ns + node->ns;
    row->total.count = sum.count + node->count;
    row->total.hops = SR_MAX(sum.hops, node->hops);
    row->total.quota_users = sum.quota_users ? sum.quota_users : node->quota_users;
    if (sum.ns && sum.sender.tid != node->sender.tid)
        row->total.sender = (struct sr_who){0};
    add_idle(&sum.allowed, node->allowed);
    add_idle(&sum.barred, node->barred);
    row->total.allowed = sum.allowed;
    row->total.barred = sum.barred;
}

static bool count_member(struct sr_map *members, const struct row *row, uint32_t id,
                         uint32_t *count)
{
    size_t known = members->count;

    if (!sr_map_put(members, &(struct member){row->id, id}))
        return false;
    *count += (uint32_t)(members->count - known);
    return true;
}

static bool add_node(struct rows *rows, uint32_t id)
{
    const struct sr_node_key *key = sr_tree_key(rows->tree, id);
    const struct sr_node *node = sr_tree_node(rows->tree, id);
    const char *name = sr_tree_name(rows->dict, key->name);
    struct sr_step words = {.name = key->tid == SR_NO_TID ? NULL : name ? name : ""};
    struct row *row = NULL;

    if (sr_describe_node(rows->tree, key, node, &words)) {
        struct row_key row_key = {
            .name = key->in_convoy               ? 0
                    : words.name && !*words.name ? key->tid
                                                 : hash_text(words.name),
            .what = hash_text(words.what),
            /* Only some of the threads on a CPU are glimpsed there. */
            .function = node->frame ? 0 : hash_text(words.function),
            .parent = key->parent == SR_NO_NODE ? SR_NO_NODE : rows->row_of_node[key->parent],
            .kind = key->kind,
            .cgroup = key->kind == SR_STEP_THROTTLED ? key->detail
                      : key->kind == SR_STEP_RIVAL   ? key->label
                                                     : 0,
            .priority = key->kind == SR_STEP_RIVAL ? key->detail : 0,
            .recorder = key->recorder,
            .inferred = key->inferred,
            /* A futex's name can come late. */
            .object = key->object.kind == SR_OBJECT_FUTEX ? (struct sr_object_key){0} : key->object,
        };

        row = sr_map_put(&rows->map, &row_key);
        if (row && !row->best_ns) {
            row->id = (uint32_t)rows->map.count - 1;
            row->parent = row_key.parent;
        }
    }
    if (row) {
        rows->row_of_node[id] = row->id;
        merge_node(row, node, &words);
    }
    free_words(&words);
    return row &&
           (key->tid == SR_NO_TID ||
            sr_totals_put(&rows->threads, &(struct member){row->id, node->tid})) &&
           (key->kind != SR_STEP_RUNNABLE ||
            count_member(&rows->cpus, row, key->detail, &row->cpu_count));
}

static struct row *row_at(const struct rows *rows, size_t id)
{
    return sr_map_value_at(&rows->map, id);
}

static void add_nothing(void *sum, const void *part)
{
    (void)sum;
    (void)part;
}

static bool count_thread(void *rows, const void *member, const void *figures, struct sr_error *err)
{
    (void)figures;
    (void)err;
    row_at(rows, ((const struct member *)member)->row)->step.thread_count++;
    return true;
}

static bool count_threads(struct rows *rows, struct sr_error *err)
{
    struct sr_store *members = &rows->tree->pool_members;
    struct sr_pool_member member;

    for (uint64_t at = 0; at < members->size && sr_store_read(members, at, &member, sizeof(member));
         at += sizeof(member))
        if (sr_tree_node(rows->tree, member.node)->ns &&
            !sr_totals_put(&rows->threads,
                           &(struct member){rows->row_of_node[member.node], member.tid}))
            break;
    return sr_totals_drain(&rows->threads, count_thread, rows, err) && sr_store_check(members, err);
}

static bool finish_row(const struct rows *rows, struct row *row)
{
    const struct sr_node_key *key = sr_tree_key(rows->tree, row->best_node);
    struct sr_step *step = &row->step;

    step->kind = (enum sr_step_kind)key->kind;
    step->size++;
    step->ns = row->total.ns;
    step->count = row->total.count;
    step->example = (struct sr_window){row->total.example.start_ns, row->total.example.end_ns};
    step->tid = row->total.tid;
    step->kernel_stack = row->total.kernel_stack;
    step->user_stack = row->total.user_stack;
    step->object = key->object;
    step->inferred = key->inferred;
    step->unfinished = key->kind == SR_STEP_UNWOKEN && key->number == SR_UNWOKEN_AT_END;
    step->signalled = key->kind == SR_STEP_UNWOKEN && key->number == SR_UNWOKEN_SIGNALLED;
    step->obstacle = (enum sr_obstacle)key->obstacle;
    step->rank = row->total.rank;
    step->recorder = key->recorder;
    step->cgroup =
        sr_dict_string(rows->dict, key->kind == SR_STEP_RIVAL ? key->label : row->total.cgroup);
    step->in_convoy = key->in_convoy;
    step->mechanism = sr_tree_site(rows->tree, key).mechanism;
    step->hops = row->total.hops;
    step->cpu = key->kind == SR_STEP_RUNNABLE ? key->detail : SR_NO_CPU;
    if (row->parent != SR_NO_NODE)
        row_at(rows, row->parent)->step.size += step->size;
    return sr_describe_total(rows->dict, key, &row->total, row->cpu_count, step);
}

static bool lay_out(const struct rows *rows, struct sr_explanation *out)
{
    SR_ARRAY(struct sr_ranked) order = {0};
    size_t count = rows->map.count, next_root = 0;

    if (!sr_array_reserve(&out->steps, count) || !sr_array_reserve(&order, count))
        return false;
    for (uint32_t id = 0; id < count; id++)
        order.items[order.count++] = (struct sr_ranked){row_at(rows, id)->step.ns, id};
    sr_array_sort(&order, sr_ranked_compare);
    for (size_t i = 0; i < count; i++) {
        struct row *row = row_at(rows, order.items[i].id);
        struct row *parent = row->parent == SR_NO_NODE ? NULL : row_at(rows, row->parent);
        size_t *place = parent ? &parent->next_place : &next_root;

        row->step.depth = parent ? parent->step.depth + 1 : 0;
        out->steps.items[*place] = row->step;
        row->next_place = *place + 1;
        *place += row->step.size;
    }
    out->steps.count = count;
    sr_array_free(&order);
    return true;
}

bool sr_tree_list_steps(struct sr_tree *tree, struct sr_explanation *out, struct sr_error *err)
{
    struct rows rows = {
        .tree = tree,
        .dict = sr_reader_dict(out->reader),
        .map = SR_MAP(struct row_key, struct row),
        .threads = SR_TOTALS(struct member, char, add_nothing),
        .cpus = SR_MAP(struct member, char),
        .row_of_node = calloc(tree->nodes.count + 1, sizeof(uint32_t)),
    };
    bool ok = rows.row_of_node != NULL;

    for (uint32_t id = 0; ok && id < tree->nodes.count; id++)
        ok = !sr_tree_node(tree, id)->ns || add_node(&rows, id);
    ok = (ok || rows.threads.error.kind || sr_fail_memory(err)) && count_threads(&rows, err);
    for (size_t id = rows.map.count; ok && id--;)
        ok = finish_row(&rows, row_at(&rows, id)) || sr_fail_memory(err);
    ok = ok && (lay_out(&rows, out) || sr_fail_memory(err));
    for (size_t id = 0; !ok && id < rows.map.count; id++)
        free_words(&row_at(&rows, id)->step);
    sr_map_free(&rows.map);
    sr_totals_free(&rows.threads);
    sr_map_free(&rows.cpus);
    free(rows.row_of_node);
    return ok;
}

void sr_explanation_free(struct sr_explanation *explanation)
{
    for (size_t i = 0; i < explanation->steps.count; i++)
        free_words(&explanation->steps.items[i]);
    for (size_t i = 0; i < explanation->causes.count; i++)
        free(explanation->causes.items[i].name);
    sr_array_free(&explanation->steps);
    sr_array_free(&explanation->causes);
    free(explanation->subject);
    free(explanation->sentence);
    *explanation = (struct sr_explanation){0};
}
