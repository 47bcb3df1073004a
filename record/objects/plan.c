#include "record/objects/plan.h"

#include "base/array.h"
#include "base/map.h"

#include <bpf/btf.h>
#include <string.h>
#include <sys/syscall.h>

#define FEATURE_NAME(name, words) words,
const char *const sr_object_feature_names[] = {SR_OBJECT_FEATURES(FEATURE_NAME) NULL};

static const struct place {
    enum sr_object_feature feature;
    size_t offset; /* In struct sr_layout. */
    const char *choices;
} places[] = {
#define PLACE(feature, name, choices) \
    {SR_READS_##feature, offsetof(struct sr_layout, name), choices},
    SR_LAYOUT(PLACE)};

/* These have one number everywhere, but old headers lack them. */
#define CALL_CLONE3 435
#define CALL_EPOLL_PWAIT2 441
#define CALL_FUTEX_WAIT 455

/* clang-format off */
static const uint8_t native_calls[SR_CALL_NUMBERS] = {
    [SYS_read] = SR_CALL_READ, [SYS_readv] = SR_CALL_READ, [SYS_pread64] = SR_CALL_READ,
    [SYS_preadv] = SR_CALL_READ, [SYS_preadv2] = SR_CALL_READ, [SYS_recvfrom] = SR_CALL_READ,
    [SYS_recvmsg] = SR_CALL_READ, [SYS_recvmmsg] = SR_CALL_READ, [SYS_accept] = SR_CALL_READ,
    [SYS_accept4] = SR_CALL_READ, [SYS_getdents64] = SR_CALL_READ, [SYS_readahead] = SR_CALL_READ,
    [SYS_write] = SR_CALL_WRITE, [SYS_writev] = SR_CALL_WRITE, [SYS_pwrite64] = SR_CALL_WRITE,
    [SYS_pwritev] = SR_CALL_WRITE, [SYS_pwritev2] = SR_CALL_WRITE, [SYS_sendto] = SR_CALL_WRITE,
    [SYS_sendmsg] = SR_CALL_WRITE, [SYS_sendmmsg] = SR_CALL_WRITE, [SYS_ftruncate] = SR_CALL_WRITE,
    [SYS_fallocate] = SR_CALL_WRITE, [SYS_vmsplice] = SR_CALL_WRITE,
    [SYS_fsync] = SR_CALL_SYNC, [SYS_fdatasync] = SR_CALL_SYNC, [SYS_sync_file_range] = SR_CALL_SYNC,
    [SYS_connect] = SR_CALL_CONNECT, [SYS_splice] = SR_CALL_SPLICE, [SYS_sendfile] = SR_CALL_SENDFILE,
    [SYS_epoll_pwait] = SR_CALL_EPOLL, [CALL_EPOLL_PWAIT2] = SR_CALL_EPOLL,
    [SYS_ppoll] = SR_CALL_POLL, [SYS_pselect6] = SR_CALL_SELECT,
    [SYS_futex] = SR_CALL_FUTEX, [CALL_FUTEX_WAIT] = SR_CALL_FUTEX,
    [SYS_restart_syscall] = SR_CALL_RESTART,
    [SYS_flock] = SR_CALL_LOCK, [SYS_fcntl] = SR_CALL_LOCK,
    [SYS_wait4] = SR_CALL_WAIT, [SYS_waitid] = SR_CALL_WAIT,
    [SYS_clone] = SR_CALL_VFORK, [CALL_CLONE3] = SR_CALL_VFORK,
#ifdef __x86_64__
    [SYS_epoll_wait] = SR_CALL_EPOLL, [SYS_poll] = SR_CALL_POLL, [SYS_select] = SR_CALL_SELECT,
    [SYS_vfork] = SR_CALL_VFORK,
#endif
};

/* The same of i386, but for socketcall, which has its descriptor in memory. */
static const uint8_t calls_32_bit[SR_CALL_NUMBERS] = {
#ifdef __x86_64__
    [3] = SR_CALL_READ, [145] = SR_CALL_READ, [180] = SR_CALL_READ, [364] = SR_CALL_READ,
    [371] = SR_CALL_READ, [372] = SR_CALL_READ,
    [4] = SR_CALL_WRITE, [146] = SR_CALL_WRITE, [181] = SR_CALL_WRITE, [369] = SR_CALL_WRITE,
    [370] = SR_CALL_WRITE,
    [118] = SR_CALL_SYNC, [148] = SR_CALL_SYNC, [362] = SR_CALL_CONNECT,
    [256] = SR_CALL_EPOLL, [319] = SR_CALL_EPOLL, [CALL_EPOLL_PWAIT2] = SR_CALL_EPOLL,
    [168] = SR_CALL_POLL, [309] = SR_CALL_POLL, [414] = SR_CALL_POLL,
    [142] = SR_CALL_SELECT, [308] = SR_CALL_SELECT, [413] = SR_CALL_SELECT,
    [240] = SR_CALL_FUTEX, [422] = SR_CALL_FUTEX, [0] = SR_CALL_RESTART,
    [55] = SR_CALL_LOCK, [143] = SR_CALL_LOCK, [221] = SR_CALL_LOCK,
    [7] = SR_CALL_WAIT, [114] = SR_CALL_WAIT, [284] = SR_CALL_WAIT,
    [120] = SR_CALL_VFORK, [190] = SR_CALL_VFORK, [CALL_CLONE3] = SR_CALL_VFORK,
#else
    SR_CALL_OTHER
#endif
};
/* clang-format on */

static bool is_called(const struct btf *btf, uint32_t name, const char *text, size_t length)
{
    const char *known = btf__name_by_offset(btf, name);

    return known && strncmp(known, text, length) == 0 && !known[length];
}

static const struct btf_type *bare_type(const struct btf *btf, uint32_t id)
{
    int bare = btf__resolve_type(btf, id);

    return bare > 0 ? btf__type_by_id(btf, (uint32_t)bare) : NULL;
}

/* In bits; -1 if there is none. `path` is ".member.member", up to a space or its end. */
static int64_t offset_in(const struct btf *btf, const struct btf_type *type, const char *path)
{
    size_t length = strcspn(path + 1, ". ");

    for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *rest = member->name_off ? path + 1 + length : path;
        int64_t inner = 0;

        if (member->name_off && !is_called(btf, member->name_off, path + 1, length))
            continue;
        if (*rest == '.')
            inner = offset_in(btf, bare_type(btf, member->type), rest);
        if (inner >= 0)
            return btf_member_bit_offset(type, i) + inner;
    }
    return -1;
}

static const char *next_choice(const char *choice)
{
    const char *space = strchr(choice, ' ');

    return space ? space + 1 : NULL;
}

static uint64_t hash_of_struct(const char *choice)
{
    choice += *choice == '%';
    return sr_hash_bytes(choice, strcspn(choice, ". "));
}

/* One pass over the kernel's types. Drivers have structs of their own with some of these names, and
 * come later than the core. */
static bool index_structs(const struct btf *btf, struct sr_map *structs)
{
    for (size_t i = 0; i < SR_COUNT(places); i++)
        for (const char *choice = places[i].choices; choice; choice = next_choice(choice))
            if (!sr_map_put(structs, &(uint64_t){hash_of_struct(choice)}))
                return false;
    for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf_is_struct(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
        uint32_t *known =
            name ? sr_map_find(structs, &(uint64_t){sr_hash_bytes(name, strlen(name))}) : NULL;

        if (known && !*known)
            *known = id;
    }
    return true;
}

/* -1 if the kernel has none of the choices. */
static int64_t locate(const struct btf *btf, const struct sr_map *structs, const char *choice)
{
    for (; choice; choice = next_choice(choice)) {
        uint32_t id = *(const uint32_t *)sr_map_find(structs, &(uint64_t){hash_of_struct(choice)});
        const char *path = choice + strcspn(choice, ". ");
        int64_t bits;

        if (!id)
            continue;
        if (*path != '.')
            return btf__type_by_id(btf, id)->size;
        bits = offset_in(btf, btf__type_by_id(btf, id), path);
        if (bits >= 0)
            return *choice == '%' ? bits % 8 : bits / 8;
    }
    return -1;
}

bool sr_objects_plan(const struct btf *kernel, struct sr_object_settings *settings,
                     struct sr_error *err)
{
    struct sr_map structs = SR_MAP(uint64_t, uint32_t);
    bool is_indexed = index_structs(kernel, &structs);

    settings->features = (1U << (SR_COUNT(sr_object_feature_names) - 1)) - 1;
    for (size_t i = 0; is_indexed && i < SR_COUNT(places); i++) {
        int64_t found = locate(kernel, &structs, places[i].choices);

        if (found < 0)
            settings->features &= ~(1U << places[i].feature);
        else
            memcpy((char *)&settings->at + places[i].offset, &(uint32_t){(uint32_t)found},
                   sizeof(uint32_t));
    }
    sr_map_free(&structs);
    if (!(settings->features & 1U << SR_READS_ANY))
        settings->features = 0;
    memcpy(settings->calls, native_calls, SR_CALL_NUMBERS);
    memcpy(settings->calls + SR_CALL_NUMBERS, calls_32_bit, SR_CALL_NUMBERS);
    return is_indexed || sr_fail_memory(err);
}
