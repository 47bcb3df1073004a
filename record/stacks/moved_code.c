#include "record/stacks/moved_code.h"

#include "record/stacks/image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#define COMPARED_BYTES 1024

static struct sr_image *open_image(uint32_t tgid, const struct sr_new_mapping *head)
{
    size_t size = strlen(head->path) + 1;
    struct sr_mapped_file *file = calloc(1, sizeof(*file) + size);
    struct sr_mapping mapping = {.start = head->start, .end = head->end, .file = file};
    struct sr_image *image;

    if (!file)
        return NULL;
    file->id = head->id;
    memcpy(file->path, head->path, size);
    image = sr_image_open_file(&mapping, &(struct sr_mapped_process){.tgid = tgid});
    free(file);
    return image;
}

static bool holds_same(uint32_t tgid, uint64_t address, const struct sr_image *image,
                       uint64_t offset)
{
    char in_memory[COMPARED_BYTES], in_file[COMPARED_BYTES];
    struct iovec local = {in_memory, COMPARED_BYTES}, remote = {(void *)address, COMPARED_BYTES};

    return process_vm_readv((pid_t)tgid, &local, 1, &remote, 1, 0) == COMPARED_BYTES &&
           sr_source_read(&image->source, offset, in_file, COMPARED_BYTES) == COMPARED_BYTES &&
           !memcmp(in_memory, in_file, COMPARED_BYTES);
}

void sr_restore_moved_code(uint32_t tgid, const struct sr_new_mapping *head,
                           struct sr_new_mapping *code)
{
    struct sr_image *image = open_image(tgid, head);

    for (size_t i = 0; image && i < image->elf.segment_count; i++) {
        const struct sr_extent *first = image->elf.segments, *segment = &image->elf.segments[i];
        uint64_t start = head->start + segment->address - (first->address - first->offset);
        /* Huge pages are aligned, so the copy can be more or less than the segment. */
        uint64_t shared = start > code->start ? start : code->start;

        if (!image->elf.segment_is_code[i] || shared >= code->end ||
            shared - start >= segment->size ||
            !holds_same(tgid, shared, image, segment->offset + (shared - start)))
            continue;
        code->offset = segment->offset + (code->start - start);
        code->id = head->id;
        code->path = head->path;
        code->is_moved = true;
        break;
    }
    sr_image_release(image);
}
