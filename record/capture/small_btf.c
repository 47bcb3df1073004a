#include "record/capture/small_btf.h"

#include "base/array.h"
#include "base/map.h"

#include <bpf/btf.h>
#include <string.h>
#include <unistd.h>

struct copy {
    const struct btf *from;
    struct btf *to;
    struct sr_map names; /* Hashes of the names wanted. */
    uint32_t *new_ids;   /* By the kernel's id; 0 until copied. */
    bool failed;
};

/* Of a type that a relocation can start from, without any ___ suffix; otherwise 0. */
static uint64_t hash_name(const struct btf *btf, const struct btf_type *type)
{
    const char *name, *suffix;

    if (!type->name_off ||
        !(btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)))
        return 0;
    name = btf__name_by_offset(btf, type->name_off);
    suffix = strstr(name, "___");
    return sr_hash_bytes(name, suffix ? (size_t)(suffix - name) : strlen(name));
}

/* Returns the new id. What the type refers to is still given by the kernel's ids. */
static uint32_t add_type(struct copy *copy, uint32_t id)
{
    if (id && !copy->new_ids[id]) {
        int added = btf__add_type(copy->to, copy->from, btf__type_by_id(copy->from, id));

        copy->failed |= added < 0;
        copy->new_ids[id] = added < 0 ? 0 : (uint32_t)added;
    }
    return copy->new_ids[id];
}

/* Where a copied type keeps its reference of this index, or NULL past the last. */
static uint32_t *reference_in(const struct copy *copy, uint32_t id, uint32_t index)
{
    struct btf_type *type = (struct btf_type *)btf__type_by_id(copy->to, id);

    if (btf_is_composite(type))
        return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
    if (btf_is_array(type) && index < 2)
        return index ? &btf_array(type)->index_type : &btf_array(type)->type;
    return !index && (btf_is_typedef(type) || btf_is_mod(type) || btf_is_ptr(type)) ? &type->type
                                                                                    : NULL;
}

/* Adds what the copied types contain, which may move them. No relocation looks through a pointer,
 * so each becomes a pointer to void. */
static void add_contents(struct copy *copy)
{
    for (uint32_t id = 1; id < btf__type_cnt(copy->to); id++) {
        bool is_pointer = btf_is_ptr(btf__type_by_id(copy->to, id));

        for (uint32_t index = 0; reference_in(copy, id, index); index++) {
            uint32_t target = is_pointer ? 0 : add_type(copy, *reference_in(copy, id, index));

            *reference_in(copy, id, index) = target;
        }
    }
}

static bool fill(struct copy *copy, const struct btf *object)
{
    for (uint32_t id = 1; id < btf__type_cnt(object); id++) {
        uint64_t name = hash_name(object, btf__type_by_id(object, id));

        if (name && !sr_map_put(&copy->names, &name))
            return false;
    }
    for (uint32_t id = 1; id < btf__type_cnt(copy->from); id++) {
        uint64_t name = hash_name(copy->from, btf__type_by_id(copy->from, id));

        if (name && sr_map_find(&copy->names, &name))
            add_type(copy, id);
    }
    add_contents(copy);
    return !copy->failed;
}

static bool save(const struct btf *btf, int fd, struct sr_error *err)
{
    uint32_t size;
    const void *bytes = btf__raw_data(btf, &size);

    if (!bytes)
        return sr_fail_memory(err);
    return write(fd, bytes, size) == (ssize_t)size ||
           sr_fail_errno(err, "cannot keep the kernel's types in memory");
}

bool sr_small_btf_write(const struct btf *kernel, const struct btf *object, int fd,
                        struct sr_error *err)
{
    struct copy copy = {.from = kernel,
                        .to = btf__new_empty(),
                        .names = SR_MAP(uint64_t, bool),
                        .new_ids = calloc(btf__type_cnt(kernel), sizeof(*copy.new_ids))};
    bool is_written = copy.to && copy.new_ids && fill(&copy, object) ? save(copy.to, fd, err)
                                                                     : sr_fail_memory(err);

    free(copy.new_ids);
    sr_map_free(&copy.names);
    btf__free(copy.to);
    return is_written;
}
