/* Prints, as JSON, what rec makes of a command line. Text must need no escapes. */
#include "format/schema.h"
#include "record/cli/options.h"

#include <inttypes.h>

#define NUMBER(field) printf("\"" #field "\": %" PRId64 ", ", (int64_t)options.field)
#define TEXT(field) printf("\"" #field "\": \"%s\", ", options.field ? options.field : "")
#define IDS(field) print_ids(#field, &options.field)

static void print_ids(const char *name, const sr_ids *ids)
{
    printf("\"%s\": [", name);
    for (size_t i = 0; i < ids->count; i++)
        printf("%s%" PRIu32, i ? ", " : "", ids->items[i]);
    printf("], ");
}

int main(int argc, char **argv)
{
    struct sr_options options;
    struct sr_error err;

    if (!sr_options_parse(argc, argv, &options, &err)) {
        fprintf(stderr, "%s\n", err.message);
        sr_options_free(&options);
        return 2;
    }
    printf("{");
    TEXT(output), TEXT(work), TEXT(cgroup);
    IDS(cpus), IDS(tgids), IDS(tids);
    NUMBER(quiet), NUMBER(keep_root), NUMBER(duration_ns), NUMBER(classes);
    NUMBER(no_stacks), NUMBER(verify_stacks), NUMBER(max_stack), NUMBER(sample_hz);
    NUMBER(ring_bytes), NUMBER(max_bytes), NUMBER(queue_bytes), NUMBER(map_entries),
        NUMBER(budget_ppm);
    NUMBER(threads), NUMBER(flight), NUMBER(last_ns), NUMBER(after_ns), NUMBER(cooldown_ns);
    NUMBER(memory_bytes), NUMBER(max_saves), NUMBER(rotate);
    for (int kind = SR_TRIGGER_SIGNAL + 1; kind < SR_TRIGGER_KINDS; kind++)
        printf("\"triggers.%s_ns\": %" PRId64 ", ", sr_trigger_names[kind],
               options.trigger_ns[kind]);
    printf("\"names\": [");
    for (size_t i = 0; i < options.names.count; i++)
        printf("%s\"%s\"", i ? ", " : "", options.names.items[i]);
    printf("], ");
    printf("\"requests\": [");
    for (size_t i = 0; i < options.requests.count; i++) {
        const struct sr_request_spec *spec = &options.requests.items[i];
        const char *parts[] = {spec->binary, spec->provider, spec->begin, spec->end, spec->name};

        printf("%s\"", i ? ", " : "");
        for (size_t part = 0; part < SR_COUNT(parts); part++)
            printf("%s|", parts[part] ? parts[part] : "");
        printf("%d\"", spec->id_argument);
    }
    printf("], ");
    printf("\"command\": [");
    for (char *const *word = options.command; word && *word; word++)
        printf("%s\"%s\"", word == options.command ? "" : ", ", *word);
    printf("]}\n");
    sr_options_free(&options);
    return 0;
}
