/* Stands in for record/stacks until that is written: no stacks, and no kernel symbols. */
#include "record/stacks/stacks.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
bool sr_stacks_open(const struct sr_stacks_options *options, struct bpf_object *object,
                    struct sr_stacks **out, struct sr_error *err)
{
    return true;
}
bool sr_stacks_start(struct sr_stacks *stacks, struct sr_error *err)
{
    return true;
}
void sr_stacks_read_sleepers(struct sr_stacks *stacks)
{
}
void sr_stacks_finish(struct sr_stacks *stacks)
{
}
void sr_stacks_close(struct sr_stacks *stacks)
{
}
uint32_t sr_stacks_facts(const struct sr_stacks *stacks)
{
    return 0;
}
void sr_stacks_cpu_came_online(struct sr_stacks *stacks, uint32_t cpu)
{
}
bool sr_stacks_resolve(struct sr_stacks *stacks, int64_t time_ns, bool give_up,
                       struct sr_raw_stacks *refs)
{
    *refs = (struct sr_raw_stacks){0};
    return true;
}
void sr_stacks_advance(struct sr_stacks *stacks, int64_t watermark_ns)
{
}
size_t sr_stacks_take_late(struct sr_stacks *stacks, struct sr_event *events, size_t capacity)
{
    return 0;
}
uint32_t sr_stacks_add_kernel(struct sr_stacks *stacks, const uint64_t *addresses, size_t depth)
{
    return 0;
}
const struct sr_kallsyms *sr_stacks_kallsyms(struct sr_stacks *stacks)
{
    return NULL;
}
bool sr_stacks_kernel_name(struct sr_stacks *stacks, uint64_t address, char *name, size_t size)
{
    return false;
}
void sr_stacks_keep(struct sr_stacks *stacks)
{
}
struct sr_stacks_totals sr_stacks_totals(struct sr_stacks *stacks)
{
    return (struct sr_stacks_totals){0};
}
