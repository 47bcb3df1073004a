/* The object behind a descriptor or a page, and its path and device. */
#ifndef SR_BPF_OBJECTS_FILES_H
#define SR_BPF_OBJECTS_FILES_H

#include "bpf/objects/sockets.bpf.h"

#define MODE_TYPE 0170000
#define MODE_FIFO 0010000
#define MODE_BLOCK 0060000
#define MODE_REGULAR 0100000
#define MODE_SOCKET 0140000
#define OPEN_FOR_READING 1
#define OPEN_FOR_WRITING 2
#define PIPE_SYSTEM 0x50495045
#define ANONYMOUS_SYSTEM 0x09041934
#define OVERLAY_SYSTEM 0x794c7630
#define EVENTFD_NAME 0x6466746e6576655bULL /* "[eventfd" */
#define TIMERFD_NAME 0x646672656d69745bULL /* "[timerfd" */
#define PATH_STEPS 40
#define CALL_CHUNKS 8
#define PAGE_FLAG_BITS 64
#define DIRECTIONS (SR_OBJECT_READ | SR_OBJECT_WRITE)

_Static_assert(OPEN_FOR_READING == SR_OBJECT_READ && OPEN_FOR_WRITING == SR_OBJECT_WRITE, "alike");

/* What shows that the thread waits on the file. */
enum proof {
    PROOF_NEEDED,
    PROOF_OF_SLEEP, /* It is in the thread's poll. */
    PROOF_OF_READY,
};

static __always_inline uint64_t magic_of(uint64_t inode)
{
    return GET(GET(inode, inode_system), system_magic);
}

/* Pipes and sockets are numbered from one counter. */
static __always_inline uint64_t identity_of_endpoint(uint64_t inode)
{
    return hash_pair(inode, GET_INLINE(inode, inode_number));
}

static __always_inline uint64_t identity_of_inode(uint64_t inode)
{
    return sr_mix(hash_pair(GET(inode, inode_system), GET(inode, inode_number)),
                  (uint32_t)GET(inode, inode_generation));
}

static __always_inline uint64_t identity_of_eventfd(uint64_t context)
{
    return hash_pair(context, (uint32_t)GET_INLINE(context, eventfd_id));
}

/* The first bytes of what a file without an inode of its own is called, or 0. */
__noinline uint64_t anonymous_name(uint64_t file, uint64_t inode)
{
    return magic_of(inode) == ANONYMOUS_SYSTEM
               ? fetch_word(GET(GET(file, file_dentry), dentry_name))
               : 0;
}

/* Another thread may have closed the descriptor and opened something else. A call keeps its file
 * in a frame near the top of the stack. */
__noinline int is_file_of_call(uint32_t slot, uint64_t file)
{
    struct object_scratch *scratch = scratch_at(slot);

    if (!scratch)
        return false;
    if ((uint32_t)GET(GET(scratch->task, task_files), files_users) == 1)
        return true;
#pragma nounroll
    for (uint64_t chunk = 0; chunk < CALL_CHUNKS; chunk++) {
        uint64_t end = scratch->registers - chunk * sizeof(scratch->chunk);
        uint64_t from = end - sizeof(scratch->chunk);

        if (search_chunk(slot, from > scratch->bottom ? from : scratch->bottom, end, file,
                         SOUGHT_VALUE))
            return true;
    }
    return false;
}

__noinline int identify_other_file(uint32_t slot, uint64_t file, uint32_t flags, uint32_t proof)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t inode, name, context;
    uint32_t type;

    if (!scratch)
        return false;
    inode = GET_INLINE(file, file_inode);
    name = anonymous_name(file, inode);
    if (name == EVENTFD_NAME) {
        context = GET_INLINE(file, file_private);
        return READS(EVENTFD) &&
               (proof || search_queue(context + AT(eventfd_queue), scratch->task)) &&
               found_object(scratch, SR_OBJECT_EVENTFD, identity_of_eventfd(context), flags);
    }
    if (!proof && !is_file_of_call(slot, file))
        return false;
    if (name)
        return found_object(scratch, name == TIMERFD_NAME ? SR_OBJECT_TIMER : SR_OBJECT_OTHER,
                            sr_mix(hash_pair(file, name), GET(file, file_private)), flags);
    type = GET(inode, inode_mode) & MODE_TYPE;
    return found_object(scratch,
                        type == MODE_REGULAR || type == MODE_BLOCK || flags & SR_OBJECT_SYNC
                            ? SR_OBJECT_FILE
                            : SR_OBJECT_OTHER,
                        identity_of_inode(inode), flags);
}

/* With both directions in `flags`, a pipe's queues tell which. */
__noinline int identify_file(uint32_t slot, uint64_t file, uint32_t flags, uint32_t proof)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t inode, private;
    uint32_t type;

    if (!scratch || !file)
        return false;
    scratch->subject = file;
    inode = GET_INLINE(file, file_inode);
    type = GET_INLINE(inode, inode_mode) & MODE_TYPE;
    private = GET_INLINE(file, file_private);
    if (type == MODE_FIFO) {
        if (!READS(PIPE))
            return false;
        if (proof)
            flags &= GET(file, file_mode);
        else if (is_queued(private + AT(pipe_readers), scratch->task))
            flags = SR_OBJECT_READ;
        else if (search_queue(private + AT(pipe_writers), scratch->task))
            flags = SR_OBJECT_WRITE;
        else
            return false;
        return found_object(scratch, SR_OBJECT_PIPE, identity_of_endpoint(inode), flags);
    }
    if (type != MODE_SOCKET)
        return identify_other_file(slot, file, flags, proof);
    if (!READS(SOCKET))
        return false;
    if (proof || is_queued(private + AT(socket_queue), scratch->task))
        return identify_socket(slot, private, identity_of_endpoint(inode), flags,
                               proof != PROOF_OF_READY);
    return flags & (SR_OBJECT_WRITE | SR_OBJECT_CONNECT) &&
           identify_unix_receiver(slot, identity_of_endpoint(inode), flags);
}

/* A file that maps the page for which the thread waits, or 0. */
__noinline uint64_t mapped_file_of_wait(uint32_t slot)
{
    uint64_t entry, wait, cache, file;

    if (!READS(PAGES) || !(entry = find_on_stack(slot, SOUGHT_ENTRY)))
        return 0;
    wait = entry - AT(page_wait_entry);
    cache = GET(GET(wait, page_wait_page), page_cache);
    if (!cache || cache & 3 || (uint32_t)GET(wait, page_wait_bit) >= PAGE_FLAG_BITS)
        return 0;
    file = GET(GET(cache, cache_areas) - AT(area_link), area_file);
    return GET(file, file_cache) == cache && GET(file, file_inode) == GET(cache, cache_inode) ? file
                                                                                              : 0;
}

/* For a wait for I/O. `file` is that of the call, or 0. */
__noinline int identify_page(uint32_t slot, uint64_t file)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t mapped, inode;

    if (!scratch || !(mapped = mapped_file_of_wait(slot)))
        return false;
    inode = GET(mapped, file_inode);
    /* By number, since an overlay's file has the pages of the one beneath. */
    if (file && GET(GET(file, file_inode), inode_number) == GET(inode, inode_number))
        return false;
    scratch->subject = mapped;
    return found_object(scratch, SR_OBJECT_FILE, identity_of_inode(inode), SR_OBJECT_PAGE);
}

static __always_inline void add_text(struct object_scratch *scratch, uint64_t text, uint32_t limit)
{
    uint64_t used = scratch->text_bytes % SR_OBJECT_TEXT_BYTES;
    long length = bpf_probe_read_kernel_str(scratch->text + used, limit, (void *)text);

    if (length <= 0) {
        scratch->text[used] = 0;
        length = 1;
    }
    scratch->text_bytes = used + length;
}

/* One name or one mount up. False at the end. */
__noinline int step_up_path(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t dentry, mount;

    if (!scratch || !READS(PATHS) || scratch->text_bytes >= SR_OBJECT_TEXT_BYTES)
        return false;
    dentry = scratch->dentry;
    mount = scratch->mount;
    if (dentry == GET(mount, mount_root)) {
        scratch->dentry = GET(mount, mount_point);
        scratch->mount = GET(mount, mount_parent);
        if (scratch->mount != mount)
            return true;
        scratch->record.head.flags = SR_RAW_ABSOLUTE;
        return false;
    }
    add_text(scratch, GET(dentry, dentry_name), NAME_BYTES);
    scratch->dentry = GET(dentry, dentry_parent);
    if (scratch->dentry != dentry)
        return true;
    scratch->record.head.flags = 0;
    return false;
}

/* An overlay's file keeps the one beneath as its private data, or first in that. */
static __always_inline uint64_t inode_beneath(uint64_t file, uint64_t inode)
{
    uint64_t private = GET(file, file_private), number = GET(inode, inode_number);
    uint64_t beneath = GET(private, file_inode);

    if (GET(beneath, inode_number) != number)
        beneath = GET(fetch_word(private), file_inode);
    return GET(beneath, inode_number) == number ? beneath : inode;
}

/* Where the name of a file's disk is, or that of its file system; or 0. */
__noinline uint64_t device_name_of(uint64_t file)
{
    uint64_t inode = GET(file, file_inode), system, device;

    if ((GET(inode, inode_mode) & MODE_TYPE) == MODE_BLOCK)
        return 0;
    if (magic_of(inode) == OVERLAY_SYSTEM)
        inode = inode_beneath(file, inode);
    system = GET(inode, inode_system);
    device = READS(DISKS) ? GET(system, system_device) : 0;
    return device ? GET(device, device_disk) + AT(disk_name) : system + AT(system_name);
}

__noinline int describe_file(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    struct sr_raw_object *record;
    uint64_t file, inode;
    uint32_t way;

    if (!scratch)
        return 0;
    record = &scratch->record;
    file = scratch->subject;
    inode = GET(file, file_inode);
    way = record->flags & DIRECTIONS;
    if (record->kind == SR_OBJECT_EVENTFD)
        record->peers[SR_PEER_EXACT] = identity_of_eventfd(GET(file, file_private));
    if (record->kind == SR_OBJECT_PIPE && way && way != DIRECTIONS)
        record->peers[SR_PEER_EXACT] = sr_mix(identity_of_endpoint(inode), way ^ DIRECTIONS);
    if (record->kind == SR_OBJECT_EVENTFD || record->kind == SR_OBJECT_TIMER ||
        magic_of(inode) == PIPE_SYSTEM)
        return 0;

    add_text(scratch, record->kind == SR_OBJECT_FILE ? device_name_of(file) : 0, DEVICE_BYTES);
    scratch->dentry = GET(file, file_dentry);
    scratch->mount = GET(file, file_mount) - AT(mount_public);
    record->head.flags = SR_RAW_CUT_SHORT;
#pragma nounroll
    for (int step = 0; step < PATH_STEPS; step++)
        if (!step_up_path(slot))
            break;
    return 0;
}

#endif
