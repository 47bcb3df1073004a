#include "record/stacks/space_memory.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BYTES (48U << 20)
#define OWN_WEIGHT 16

void sr_space_memory_init(struct sr_space_memory *memory)
{
    *memory = (struct sr_space_memory){.files = SR_MAP(uint64_t, struct sr_mapped_file *)};
}

void sr_space_memory_free(struct sr_space_memory *memory)
{
    sr_map_free(&memory->files);
}

/* What a process and its siblings hold counts again, so they leave room for others: one parent's
 * children get half of the bytes at most. */
bool sr_space_memory_has_room(const struct sr_space_memory *memory, uint32_t parent_tgid,
                              size_t own_bytes)
{
    return memory->bytes + memory->bytes_by_parent[parent_tgid % SR_PARENT_TALLIES] +
               OWN_WEIGHT * own_bytes <
           MAX_BYTES;
}

void sr_space_memory_charge(struct sr_space_memory *memory, uint32_t parent_tgid, size_t bytes)
{
    memory->bytes += bytes;
    memory->bytes_by_parent[parent_tgid % SR_PARENT_TALLIES] += bytes;
}

void sr_space_memory_refund(struct sr_space_memory *memory, uint32_t parent_tgid, size_t bytes)
{
    memory->bytes -= bytes;
    memory->bytes_by_parent[parent_tgid % SR_PARENT_TALLIES] -= bytes;
}

static size_t file_bytes(const char *path)
{
    return sizeof(struct sr_mapped_file) + strlen(path) + 1 + SR_SPACE_OVERHEAD_BYTES;
}

static uint64_t hash_file(const struct sr_new_mapping *mapping)
{
    return sr_hash_bytes(&mapping->id, sizeof(mapping->id)) ^
           sr_hash_bytes(mapping->path, strlen(mapping->path));
}

struct sr_mapped_file *sr_mapped_file_hold(struct sr_space_memory *memory, uint32_t parent_tgid,
                                           size_t own_bytes, const struct sr_new_mapping *mapping)
{
    uint64_t hash = hash_file(mapping);
    struct sr_mapped_file **slot = sr_map_put(&memory->files, &hash);
    size_t size = strlen(mapping->path) + 1;

    if (!slot)
        return NULL;
    if (!*slot) {
        *slot = sr_space_memory_has_room(memory, parent_tgid, own_bytes)
                    ? malloc(sizeof(**slot) + size)
                    : NULL;
        if (!*slot) {
            sr_map_remove(&memory->files, &hash);
            return NULL;
        }
        **slot =
            (struct sr_mapped_file){.id = mapping->id, .hash = hash, .parent_tgid = parent_tgid};
        memcpy((*slot)->path, mapping->path, size);
        sr_space_memory_charge(memory, parent_tgid, file_bytes(mapping->path));
    }
    (*slot)->users++;
    return *slot;
}

void sr_mapped_file_release(struct sr_space_memory *memory, struct sr_mapped_file *file)
{
    if (--file->users)
        return;
    sr_map_remove(&memory->files, &file->hash);
    sr_space_memory_refund(memory, file->parent_tgid, file_bytes(file->path));
    free(file);
}
