#include "record/stacks/proc_maps.h"

#include "record/stacks/moved_code.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#define MAX_LISTED 4096
#define MAX_LISTED_BYTES (2U << 20)
#define MAX_MOVES_CHECKED 16

/* The mapping of a file's first page, and where the mappings after its latest one are listed. */
struct last_file {
    struct sr_new_mapping head;
    char *line; /* Holds the head's path, until the list takes it over. */
    size_t first_after;
    unsigned checks;
};

/* Anonymous code between two mappings of one file may have been moved out of it. */
static void restore_moves(uint32_t tgid, struct last_file *last, struct sr_proc_maps *maps)
{
    for (size_t i = last->first_after; i < maps->mappings.count; i++) {
        if (last->checks++ >= MAX_MOVES_CHECKED ||
            (last->line && !sr_array_push(&maps->lines, last->line)))
            return;
        last->line = NULL;
        sr_restore_moved_code(tgid, &last->head, &maps->mappings.items[i]);
    }
}

static void read_file(uint32_t tgid, const char *path, struct sr_proc_maps *maps)
{
    FILE *file = fopen(path, "re");
    struct sr_new_mapping mapping;
    struct last_file last = {0};
    char *line = NULL;
    size_t size = 0, held_bytes = 0;
    bool is_code;

    while (file && maps->mappings.count < MAX_LISTED && held_bytes < MAX_LISTED_BYTES &&
           getline(&line, &size, file) > 0) {
        if (!sr_mapping_parse(line, &mapping, &is_code))
            continue;
        if (mapping.id.inode && !mapping.offset) {
            free(last.line);
            last.head = mapping;
            last.head.path = last.line = strdup(mapping.path);
        } else if (last.head.path && !memcmp(&mapping.id, &last.head.id, sizeof(mapping.id))) {
            restore_moves(tgid, &last, maps);
        }
        if (mapping.id.inode)
            last.first_after = maps->mappings.count + is_code;
        if (!is_code)
            continue;
        if (!sr_array_push(&maps->lines, line))
            break;
        held_bytes += size;
        line = NULL;
        if (!sr_array_push(&maps->mappings, mapping))
            break;
    }
    free(last.line);
    free(line);
    if (file)
        fclose(file);
}

/* Once a process's first thread has exited, only the others list its mappings. */
static void read_through_threads(uint32_t tgid, struct sr_proc_maps *maps)
{
    const struct dirent *entry;
    char path[64];
    DIR *threads;

    snprintf(path, sizeof(path), "/proc/%u/task", tgid);
    threads = opendir(path);
    if (!threads)
        return;
    for (int tries = 0; tries < 4 && !maps->mappings.count && (entry = readdir(threads)); tries++) {
        snprintf(path, sizeof(path), "/proc/%u/task/%.10s/maps", tgid, entry->d_name);
        if (entry->d_name[0] != '.')
            read_file(tgid, path, maps);
    }
    closedir(threads);
}

void sr_proc_maps_read(uint32_t tgid, struct sr_proc_maps *maps)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u/maps", tgid);
    read_file(tgid, path, maps);
    if (!maps->mappings.count)
        read_through_threads(tgid, maps);
}

void sr_proc_maps_free(struct sr_proc_maps *maps)
{
    for (size_t i = 0; i < maps->lines.count; i++)
        free(maps->lines.items[i]);
    sr_array_free(&maps->lines);
    sr_array_free(&maps->mappings);
}
