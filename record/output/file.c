#include "record/output/file.h"

#include "base/system.h"
#include "record/output/contents.h"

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
    int name;   /* Opened by its path, which a nameless file's own descriptor never learns. */
    bool published, is_regular;
    bool is_linked; /* A stream's file that had a name when we were handed it. */
    struct sr_contents contents;
    char temporary[32]; /* Its name until published, where a file cannot go without one. */
    char path[PATH_MAX];
};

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
    size_t used;

    sr_error_set_errno(err, "cannot %s %.500s", action, sr_path_show(file->path));
    used = strlen(err->message);
    snprintf(err->message + used, sizeof(err->message) - used, "%s", remedy_for(err->system_error));
    return false;
}

static bool refuse(const struct sr_file *file, const char *reason, struct sr_error *err)
{
    return sr_fail(err, SR_SYSTEM, "%.500s %s; name another file with -o", sr_path_show(file->path),
                   reason);
}

struct proc_link {
    char text[32];
};

static struct proc_link link_to(int descriptor)
{
    struct proc_link link;

    snprintf(link.text, sizeof(link.text), "/proc/self/fd/%d", descriptor);
    return link;
}

/* A file system without locks counts as unlocked. */
static bool is_locked_against(int descriptor, int kind)
{
    return flock(descriptor, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* The shell has opened a file for us, which needs the same care as one of our own. */
static bool watch_redirection(struct sr_file *file, struct sr_error *err)
{
    struct stat found;

    if (fstat(file->descriptor, &found) != 0 || !S_ISREG(found.st_mode))
        return true;
    if (is_locked_against(file->descriptor, LOCK_EX))
        return refuse(file, "is being written by another " SR_REC_NAME, err);
    file->is_regular = true;
    file->is_linked = found.st_nlink > 0;
    file->contents.reader = open(link_to(file->descriptor).text, O_RDONLY | O_CLOEXEC);
    return true;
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
    return watch_redirection(file, err);
}

static bool open_special(struct sr_file *file, const struct stat *found,
                         const struct sr_user *owner, struct sr_error *err)
{
    uid_t uid = found->st_uid;
    struct stat opened;

    if (S_ISFIFO(found->st_mode) && uid != 0 && uid != geteuid() && !(owner && uid == owner->uid))
        return refuse(file, "is a FIFO that belongs to another user", err);
    file->descriptor = open(file->path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (file->descriptor < 0 || fstat(file->descriptor, &opened) != 0)
        return fail_to("open", file, err);
    if (!sr_is_same_file(&opened, found) || opened.st_mode != found->st_mode ||
        opened.st_uid != uid)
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
    file->descriptor = openat(file->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->descriptor >= 0)
        memcpy(file->temporary, name, sizeof(name));
    return file->descriptor >= 0;
}

static bool create(struct sr_file *file, const struct sr_user *owner, struct sr_error *err)
{
    if (strlen(sr_path_name(file->path)) + strlen(OLD_SUFFIX) > NAME_MAX) {
        errno = ENAMETOOLONG;
        return fail_to("create", file, err);
    }
    file->folder = sr_path_open_folder(file->path, O_PATH);
    if (file->folder < 0)
        return fail_to("create", file, err);
    /* A nameless file leaves nothing behind after kill -9, but NFS and others have none. */
    file->descriptor = openat(file->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (file->descriptor < 0 && !create_named(file))
        return fail_to("create", file, err);
    file->is_regular = true;
    file->contents.reader = file->descriptor;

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
    locked = is_locked_against(descriptor, LOCK_SH);
    close(descriptor);
    return locked;
}

struct old_name {
    char text[NAME_MAX + 1];
};

static struct old_name old_name_of(const struct sr_file *file)
{
    struct old_name old;

    snprintf(old.text, sizeof(old.text), "%.*s" OLD_SUFFIX, (int)(NAME_MAX - strlen(OLD_SUFFIX)),
             sr_path_name(file->path));
    return old;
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
    if (is_being_recorded(file->folder, old_name_of(file).text))
        return refuse(
            file, "would replace the " OLD_SUFFIX " file that another " SR_REC_NAME " is writing",
            err);
    return true;
}

static bool open_any(struct sr_file *file, const struct sr_user *owner, struct sr_error *err)
{
    int descriptor = sr_path_descriptor(file->path);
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

static bool make(const char *path, const struct sr_user *owner,
                 bool (*opener)(struct sr_file *, const struct sr_user *, struct sr_error *),
                 struct sr_file **out, struct sr_error *err)
{
    struct sr_file *file = calloc(1, sizeof(*file));
    bool opened;

    if (!file)
        return sr_fail_memory(err);
    file->descriptor = file->folder = file->name = file->contents.reader = -1;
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

bool sr_file_open(const char *path, const struct sr_user *owner, struct sr_file **out,
                  struct sr_error *err)
{
    return make(path, owner, open_any, out, err);
}

bool sr_file_create(const char *path, const struct sr_user *owner, struct sr_file **out,
                    struct sr_error *err)
{
    return make(path, owner, create, out, err);
}

void sr_file_free(struct sr_file *file)
{
    if (!file)
        return;
    if (file->is_regular) /* The shell may keep a redirection open. */
        flock(file->descriptor, LOCK_UN);
    if (file->contents.reader >= 0 && file->contents.reader != file->descriptor)
        close(file->contents.reader);
    if (file->name >= 0)
        close(file->name);
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary[0])
        unlinkat(file->folder, file->temporary, 0);
    if (file->folder >= 0)
        close(file->folder);
    free(file);
}

const char *sr_file_path(const struct sr_file *file)
{
    return file->path;
}

bool sr_file_is_stream(const struct sr_file *file)
{
    return file->folder < 0;
}

bool sr_file_shares(const struct sr_file *file, int descriptor)
{
    struct stat ours, theirs;

    return fstat(file->descriptor, &ours) == 0 && fstat(descriptor, &theirs) == 0 &&
           !S_ISCHR(ours.st_mode) && sr_is_same_file(&ours, &theirs);
}

bool sr_file_write(struct sr_file *file, const void *bytes, size_t size, struct sr_error *err)
{
    if (file->is_regular && !file->contents.size)
        sr_contents_begin(&file->contents, file->descriptor);
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);

        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* Whoever shares a stream may have made it non-blocking. */
            poll(&(struct pollfd){.fd = file->descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return fail_to("write", file, err);
    }
    if (file->is_regular)
        sr_contents_add(&file->contents, file->descriptor, bytes, size);
    return true;
}

bool sr_file_sync(struct sr_file *file, struct sr_error *err)
{
    /* EINVAL: a pipe, a socket or a device, which has nothing to flush. */
    return fsync(file->descriptor) == 0 || errno == EINVAL || fail_to("flush", file, err);
}

bool sr_file_stat(const struct sr_file *file, struct stat *status, struct sr_error *err)
{
    return fstat(file->descriptor, status) == 0 || fail_to("examine", file, err);
}

/* After a link, 9p and FUSE take the descriptor to be of the old name alone, which is about to go.
 * The bytes show that the new name still leads to our file. */
static void reopen(struct sr_file *file, const char *name)
{
    struct sr_contents contents = file->contents;
    struct sr_error ignored;

    contents.reader = openat(file->folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (contents.reader < 0)
        return;
    if (!sr_contents_read(&contents, NULL, NULL, &ignored) ||
        lseek(contents.reader, (off_t)contents.size, SEEK_SET) < 0) {
        close(contents.reader);
        return;
    }
    flock(file->descriptor, LOCK_UN);
    flock(contents.reader, LOCK_EX | LOCK_NB);
    close(file->descriptor);
    file->descriptor = file->contents.reader = contents.reader;
}

/* Never replaces what has the name. */
static bool give_name(struct sr_file *file, const char *name)
{
    if (!file->temporary[0])
        return linkat(AT_FDCWD, link_to(file->descriptor).text, file->folder, name,
                      AT_SYMLINK_FOLLOW) == 0;
    if (renameat2(file->folder, file->temporary, file->folder, name, RENAME_NOREPLACE) != 0) {
        if (errno != EINVAL || linkat(file->folder, file->temporary, file->folder, name, 0) != 0)
            return false;
        reopen(file, name);
        unlinkat(file->folder, file->temporary, 0);
    }
    file->temporary[0] = '\0';
    return true;
}

static bool take_name_of_earlier(struct sr_file *file, const char *name, struct sr_error *err)
{
    struct old_name old = old_name_of(file);

    if (renameat(file->folder, name, file->folder, old.text) != 0)
        return fail_to("add " OLD_SUFFIX " to the name of the earlier", file, err);
    if (give_name(file, name))
        return true;
    fail_to("create", file, err);
    if (err->system_error != EEXIST)
        renameat(file->folder, old.text, file->folder, name);
    return false;
}

/* Two recorders can get here together, and the second must not move the first's trace over the
 * earlier one. Whichever locks that, while it still has the name, goes on. */
static bool win_earlier(const struct sr_file *file, int earlier)
{
    struct stat held, named;

    return !is_locked_against(earlier, LOCK_EX) && fstat(earlier, &held) == 0 &&
           fstatat(file->folder, sr_path_name(file->path), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           sr_is_same_file(&held, &named);
}

static bool replace(struct sr_file *file, const char *name, struct sr_error *err)
{
    int earlier;
    bool replaced;

    if (!check_replaceable(file, err))
        return false;
    earlier = openat(file->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (earlier < 0 ? errno != ENOENT : win_earlier(file, earlier))
        replaced = take_name_of_earlier(file, name, err);
    else
        replaced = refuse(file, "is being written by another " SR_REC_NAME, err);
    if (earlier >= 0)
        close(earlier);
    return replaced;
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
    file->name = openat(file->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    sync_name(file);
    file->published = true;
    return true;
}

/* A hidden name does not count: NFS and FUSE give one to a file that is removed while open. */
static bool follow_rename(struct sr_file *file, const struct stat *ours)
{
    char path[sizeof(file->path)] = "";
    struct stat found;

    if (readlink(link_to(file->name).text, path, sizeof(path) - 1) <= 0 ||
        sr_path_name(path)[0] == '.' || lstat(path, &found) != 0 || !sr_is_same_file(&found, ours))
        return false;
    memcpy(file->path, path, sizeof(path));
    return true;
}

struct sr_mishap sr_file_inspect(struct sr_file *file, bool thorough)
{
    struct stat ours, found;
    const char *damage;
    bool is_taken;

    if (!file->contents.size)
        return (struct sr_mishap){0};
    if (fstat(file->descriptor, &ours) != 0) /* Removed from another host. */
        return (struct sr_mishap){.what = "removed"};
    damage = sr_contents_find_damage(&file->contents, &ours, thorough);
    if (damage)
        return (struct sr_mishap){.what = damage};
    if (!file->published)
        return (struct sr_mishap){.what = file->is_linked && !ours.st_nlink ? "removed" : NULL};
    is_taken = lstat(file->path, &found) == 0;
    if (is_taken && sr_is_same_file(&found, &ours))
        return (struct sr_mishap){0};
    if (follow_rename(file, &ours))
        return (struct sr_mishap){.what = "renamed", .is_followed = true};
    return (struct sr_mishap){.what = is_taken ? "replaced" : "removed"};
}

static bool take_bytes(void *file, const void *bytes, size_t size, struct sr_error *err)
{
    return sr_file_write(file, bytes, size, err);
}

bool sr_file_copy(const struct sr_file *from, struct sr_file *to, struct sr_error *err)
{
    return sr_contents_read(&from->contents, to ? take_bytes : NULL, to, err);
}
