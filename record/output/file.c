#include "record/output/file.h"

#include "base/array.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLD_SUFFIX ".old"

struct sr_file {
    int descriptor;
    int folder; /* -1 for a stream. Held open, so that every step acts on the same one. */
    bool published;
    char temporary[32]; /* Its name until published, where a file cannot go without one. */
    char path[PATH_MAX];
};

const char *sr_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

int sr_path_open_folder(const char *path, int flags)
{
    char folder[PATH_MAX + 1];

    snprintf(folder, sizeof(folder), "%.*s.", (int)(sr_path_name(path) - path), path);
    return open(folder, flags | O_DIRECTORY | O_CLOEXEC);
}

static const char *remedy_for(int error)
{
    switch (error) {
    case ENOSPC:
    case EDQUOT:
        return "; free some space, or name another disk with -o";
    case EFBIG:
        return "; raise the file size limit (ulimit -f), or stay under it with --max-size";
    case EPIPE:
        return "; the program that was reading it has gone";
    case ENOENT:
        return "; make its folder, or name another file with -o";
    default:
        return "; name another file with -o";
    }
}

/* Fails with errno. */
static bool fail_to(const char *action, const struct sr_file *file, struct sr_error *err)
{
    const char *name = strcmp(file->path, "-") == 0 ? "standard output" : file->path;
    size_t used;

    sr_error_set_errno(err, "cannot %s %.500s", action, name);
    used = strlen(err->message);
    snprintf(err->message + used, sizeof(err->message) - used, "%s", remedy_for(err->system_error));
    return false;
}

static bool refuse(const struct sr_file *file, const char *reason, struct sr_error *err)
{
    return sr_fail(err, SR_SYSTEM, "%.500s %s; name another file with -o", file->path, reason);
}

/* The descriptor that a path such as "-" or "/dev/fd/63" stands for, or -1. */
static int descriptor_named(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    struct sr_error ignored;
    uint64_t number;

    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    for (size_t i = 0; i < SR_COUNT(folders); i++) {
        size_t length = strlen(folders[i]);

        if (strncmp(path, folders[i], length) == 0 &&
            sr_parse_number(path + length, 0, INT_MAX, &number, &ignored))
            return (int)number;
    }
    return -1;
}

static bool adopt_descriptor(struct sr_file *file, int descriptor, struct sr_error *err)
{
    if (isatty(descriptor))
        return sr_fail(err, SR_USAGE,
                       "a trace is binary, and is not written to a terminal; "
                       "redirect the output, or name a file with -o");
    file->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (file->descriptor < 0)
        return fail_to("write", file, err);
    if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return fail_to("write", file, err);
    }
    return true;
}

static bool open_special(struct sr_file *file, const struct stat *found,
                         const struct sr_owner *owner, struct sr_error *err)
{
    uid_t uid = found->st_uid;
    struct stat opened;

    if (S_ISFIFO(found->st_mode) && uid != 0 && uid != geteuid() && !(owner && uid == owner->uid))
        return refuse(file, "is a FIFO that belongs to another user", err);
    file->descriptor = open(file->path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (file->descriptor < 0 || fstat(file->descriptor, &opened) != 0)
        return fail_to("open", file, err);
    if (opened.st_dev != found->st_dev || opened.st_ino != found->st_ino ||
        opened.st_mode != found->st_mode || opened.st_uid != uid)
        return refuse(file, "changed while it was being opened", err);
    return !isatty(file->descriptor) || refuse(file, "is a terminal", err);
}

static bool create_named(struct sr_file *file)
{
    char name[sizeof(file->temporary)];
    unsigned long long unique;

    if (getrandom(&unique, sizeof(unique), GRND_INSECURE) < 0)
        return false;
    snprintf(name, sizeof(name), ".schedrec-%016llx", unique);
    file->descriptor = openat(file->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->descriptor >= 0)
        memcpy(file->temporary, name, sizeof(name));
    return file->descriptor >= 0;
}

static bool create(struct sr_file *file, const struct sr_owner *owner, struct sr_error *err)
{
    if (strlen(sr_path_name(file->path)) + strlen(OLD_SUFFIX) > NAME_MAX) {
        errno = ENAMETOOLONG;
        return fail_to("create", file, err);
    }
    file->folder = sr_path_open_folder(file->path, O_PATH);
    if (file->folder < 0)
        return fail_to("create", file, err);
    /* A nameless file leaves nothing behind after kill -9, but NFS and others have none. */
    file->descriptor = openat(file->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (file->descriptor < 0 && !create_named(file))
        return fail_to("create", file, err);

    /* Some file systems have no locks, modes or owners. A trace there is better than none. */
    flock(file->descriptor, LOCK_EX | LOCK_NB);
    fchmod(file->descriptor, 0600);
    if (owner && fchown(file->descriptor, owner->uid, owner->gid) != 0 && errno == EDQUOT)
        return fail_to("create", file, err);
    return true;
}

static bool is_being_recorded(int folder, const char *name)
{
    int descriptor = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool locked;

    if (descriptor < 0)
        return false;
    locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return locked;
}

/* Whether what has the file's name now, if anything, may become NAME.old. */
static bool check_replaceable(const struct sr_file *file, struct sr_error *err)
{
    const char *name = sr_path_name(file->path);
    struct stat found;

    if (fstatat(file->folder, name, &found, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || fail_to("create", file, err);
    if (S_ISLNK(found.st_mode))
        return refuse(file, "is a symbolic link, which " SR_REC_NAME " does not follow", err);
    if (!S_ISREG(found.st_mode))
        return refuse(file, S_ISDIR(found.st_mode) ? "is a folder" : "is not a plain file", err);
    if (is_being_recorded(file->folder, name))
        return refuse(file, "is being written by another " SR_REC_NAME, err);
    return true;
}

static bool open_any(struct sr_file *file, const struct sr_owner *owner, struct sr_error *err)
{
    int descriptor = descriptor_named(file->path);
    struct stat found;

    if (descriptor >= 0)
        return adopt_descriptor(file, descriptor, err);
    if (lstat(file->path, &found) == 0) {
        if (S_ISFIFO(found.st_mode) || S_ISCHR(found.st_mode))
            return open_special(file, &found, owner, err);
        if (S_ISDIR(found.st_mode))
            return refuse(file, "is a folder", err);
    }
    return create(file, owner, err) && check_replaceable(file, err);
}

static bool make(const char *path, const struct sr_owner *owner,
                 bool (*opener)(struct sr_file *, const struct sr_owner *, struct sr_error *),
                 struct sr_file **out, struct sr_error *err)
{
    struct sr_file *file = calloc(1, sizeof(*file));
    bool opened;

    if (!file)
        return sr_fail_memory(err);
    file->descriptor = file->folder = -1;
    if (snprintf(file->path, sizeof(file->path), "%s", path) < (int)sizeof(file->path))
        opened = opener(file, owner, err);
    else
        opened = refuse(file, "is too long a path", err);
    if (opened)
        *out = file;
    else
        sr_file_free(file);
    return opened;
}

bool sr_file_open(const char *path, const struct sr_owner *owner, struct sr_file **out,
                  struct sr_error *err)
{
    return make(path, owner, open_any, out, err);
}

bool sr_file_create(const char *path, const struct sr_owner *owner, struct sr_file **out,
                    struct sr_error *err)
{
    return make(path, owner, create, out, err);
}

void sr_file_free(struct sr_file *file)
{
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary[0])
        unlinkat(file->folder, file->temporary, 0);
    if (file->folder >= 0)
        close(file->folder);
    free(file);
}

bool sr_file_is_stream(const struct sr_file *file)
{
    return file->folder < 0;
}

bool sr_file_shares(const struct sr_file *file, int descriptor)
{
    struct stat ours, theirs;

    return fstat(file->descriptor, &ours) == 0 && fstat(descriptor, &theirs) == 0 &&
           !S_ISCHR(ours.st_mode) && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

bool sr_file_write(struct sr_file *file, const void *bytes, size_t size, struct sr_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);

        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* Whoever shares a stream may have made it non-blocking. */
            poll(&(struct pollfd){.fd = file->descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return fail_to("write", file, err);
    }
    return true;
}

bool sr_file_sync(struct sr_file *file, struct sr_error *err)
{
    /* EINVAL: a pipe, a socket or a device, which has nothing to flush. */
    return fsync(file->descriptor) == 0 || errno == EINVAL || fail_to("flush", file, err);
}

/* Never replaces what has the name. */
static bool give_name(struct sr_file *file, const char *name)
{
    char link[32];

    if (!file->temporary[0]) {
        snprintf(link, sizeof(link), "/proc/self/fd/%d", file->descriptor);
        return linkat(AT_FDCWD, link, file->folder, name, AT_SYMLINK_FOLLOW) == 0;
    }
    if (renameat2(file->folder, file->temporary, file->folder, name, RENAME_NOREPLACE) != 0) {
        if (errno != EINVAL || linkat(file->folder, file->temporary, file->folder, name, 0) != 0)
            return false;
        unlinkat(file->folder, file->temporary, 0);
    }
    file->temporary[0] = '\0';
    return true;
}

static bool replace(struct sr_file *file, const char *name, struct sr_error *err)
{
    char old[PATH_MAX + sizeof(OLD_SUFFIX)];

    if (!check_replaceable(file, err))
        return false;
    snprintf(old, sizeof(old), "%s" OLD_SUFFIX, name);
    if (renameat(file->folder, name, file->folder, old) != 0)
        return fail_to("add " OLD_SUFFIX " to the name of the earlier", file, err);
    if (give_name(file, name))
        return true;
    fail_to("create", file, err);
    if (err->system_error != EEXIST)
        renameat(file->folder, old, file->folder, name);
    return false;
}

/* A stall can end in a panic, and a file whose name was not on disk by then is lost. The file is
 * there all the same if this cannot be done, as in a folder that may not be listed. */
static void sync_name(const struct sr_file *file)
{
    int folder = openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder >= 0) {
        fdatasync(folder);
        close(folder);
    }
}

bool sr_file_publish(struct sr_file *file, enum sr_publishing how, struct sr_error *err)
{
    const char *name = sr_path_name(file->path);

    if (file->published || sr_file_is_stream(file))
        return true;
    if (!give_name(file, name)) {
        if (errno != EEXIST || how == SR_PUBLISH_IF_ABSENT)
            return fail_to("create", file, err);
        if (!replace(file, name, err))
            return false;
    }
    sync_name(file);
    file->published = true;
    return true;
}
