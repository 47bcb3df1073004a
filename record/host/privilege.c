#include "record/host/privilege.h"

#include "base/array.h"
#include "base/units.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIT(capability) (UINT64_C(1) << (capability))

/* The kernel gives the first namespace of each kind a fixed inode. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

static const struct {
    const char *name;
    uint64_t any_of;
    bool for_stacks;
    const char *cost;
} optional[] = {
    {"CAP_SYS_NICE", BIT(CAP_SYS_NICE), false,
     "a busy machine can starve the recorder, which then loses events"},
    {"CAP_SYS_PTRACE", BIT(CAP_SYS_PTRACE), true,
     "other users' processes that are already running get no user stacks"},
    {"CAP_DAC_READ_SEARCH", BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_DAC_OVERRIDE), true,
     "programs that this user cannot read are not unwound or named"},
    {"CAP_CHECKPOINT_RESTORE", BIT(CAP_CHECKPOINT_RESTORE) | BIT(CAP_SYS_ADMIN), true,
     "programs that were deleted or replaced since they started are not unwound or named"},
};

static uint64_t effective_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    syscall(SYS_capget, &header, sets);
    return sets[0].effective | (uint64_t)sets[1].effective << 32;
}

static bool check_required(uint64_t held, struct sr_error *err)
{
    bool bpf = held & (BIT(CAP_BPF) | BIT(CAP_SYS_ADMIN));
    bool perfmon = held & (BIT(CAP_PERFMON) | BIT(CAP_SYS_ADMIN));
    const char *missing = bpf ? "CAP_PERFMON" : perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
    struct stat namespace;

    if (getuid() != geteuid())
        return sr_fail(err, SR_SYSTEM,
                       "will not run set-user-id, which would let anyone replace any file; use "
                       "sudo, or grant capabilities");
    if (stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != INITIAL_USER_NAMESPACE)
        return sr_fail(err, SR_SYSTEM,
                       "no permission to trace from inside a user namespace, where CAP_BPF and "
                       "CAP_PERFMON do not count; run " SR_REC_NAME " as the host's root");
    if (bpf && perfmon)
        return true;
    return sr_fail(err, SR_SYSTEM, "no permission to trace: this process lacks %s; %s", missing,
                   geteuid() == 0
                       ? "even root needs that, so have its container or service grant it"
                       : "run it as root (sudo " SR_REC_NAME " ...), or grant that");
}

bool sr_privilege_check(bool stacks, void (*warn)(void *context, const char *message),
                        void *context, struct sr_error *err)
{
    uint64_t held = effective_capabilities();
    char message[256];

    if (!check_required(held, err))
        return false;
    for (size_t i = 0; i < SR_COUNT(optional); i++) {
        if (!(held & optional[i].any_of) && (stacks || !optional[i].for_stacks)) {
            snprintf(message, sizeof(message), "without %s, %s", optional[i].name,
                     optional[i].cost);
            warn(context, message);
        }
    }
    return true;
}

static void lift_limit(int resource)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

void sr_privilege_use(void)
{
    /* Whoever ran us with `nice` meant it. */
    if (getpriority(PRIO_PROCESS, 0) <= 0)
        setpriority(PRIO_PROCESS, 0, -20);
    lift_limit(RLIMIT_MEMLOCK);
    lift_limit(RLIMIT_NOFILE); /* Each CPU takes several descriptors. */
}

bool sr_privilege_has_spare_admin(void)
{
    uint64_t wanted =
        BIT(CAP_SYS_ADMIN) | BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_CHECKPOINT_RESTORE);

    return geteuid() != 0 && (effective_capabilities() & wanted) == wanted;
}

bool sr_privilege_drop_admin(struct sr_error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(CAP_SYS_ADMIN)];
    bool is_known = syscall(SYS_capget, &header, sets) == 0;

    /* The kernel takes it out of the ambient set too. */
    set->effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    set->permitted &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    set->inheritable &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    return (is_known && syscall(SYS_capset, &header, sets) == 0) ||
           sr_fail_errno(err, "cannot give up CAP_SYS_ADMIN");
}

static bool id_from(const char *variable, uint64_t *id)
{
    const char *text = secure_getenv(variable);
    struct sr_error ignored;

    return text && sr_parse_number(text, 0, UINT32_MAX - 1, id, &ignored);
}

bool sr_privilege_find_caller(struct sr_user *caller)
{
    uint64_t uid, gid;

    if (geteuid() != 0 || !id_from("SUDO_UID", &uid) || !id_from("SUDO_GID", &gid) || uid == 0)
        return false;
    *caller = (struct sr_user){(uid_t)uid, (gid_t)gid};
    return true;
}

static bool become(const struct sr_user *user)
{
    const struct passwd *entry = getpwuid(user->uid);

    /* Sudo has pointed these at root's. */
    if (entry && (setenv("HOME", entry->pw_dir, 1) != 0 || setenv("USER", entry->pw_name, 1) != 0 ||
                  setenv("LOGNAME", entry->pw_name, 1) != 0))
        return false;
    return (entry ? initgroups(entry->pw_name, user->gid) : setgroups(1, &user->gid)) == 0 &&
           setresgid(user->gid, user->gid, user->gid) == 0 &&
           setresuid(user->uid, user->uid, user->uid) == 0;
}

bool sr_privilege_shed(const struct sr_user *user)
{
    return (!user || become(user)) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) == 0;
}
