#include "record/requests/files.h"

#include "base/system.h"
#include "record/output/path.h"
#include "record/requests/near.h"
#include "symbols/source.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_FILES 256
#define DELETED " (deleted)"
#define PROC_PATH_BYTES (NAME_MAX + 64)

struct run {
    struct sr_file_search *search;
    sr_file_visitor *visit;
    void *context;
};

/* Each overlay shows its own device for the one file that they share, and may mark the top of its
 * inode's number. Probing that file twice would double its hits. */
static bool is_same(const struct sr_seen_file *a, const struct sr_seen_file *b)
{
    if (!a->in_overlay && !b->in_overlay)
        return sr_is_same_file(&a->status, &b->status);
    return (uint32_t)a->status.st_ino == (uint32_t)b->status.st_ino &&
           a->status.st_ctim.tv_sec == b->status.st_ctim.tv_sec &&
           a->status.st_ctim.tv_nsec == b->status.st_ctim.tv_nsec;
}

/* Not by the time of the last change, which moves when an upgrade only unlinks the file. */
static bool has_same_contents(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Gives the file its number, too. */
static bool is_news(struct sr_file_search *search, struct sr_found_file *found)
{
    struct sr_seen_file file = {0};
    struct statfs system;

    if (fstat(found->fd, &file.status) != 0)
        return false;
    file.in_overlay = fstatfs(found->fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
    for (found->number = 0; found->number < search->seen.count; found->number++) {
        struct sr_seen_file *seen = &search->seen.items[found->number];

        if (is_same(seen, &file)) {
            found->is_overwritten = !has_same_contents(&seen->status, &file.status);
            seen->status = file.status;
            return found->is_overwritten;
        }
    }
    if (search->seen.count < MAX_FILES && sr_array_push(&search->seen, file))
        return true;
    search->has_passed_over = true;
    return false;
}

/* Takes over the descriptor, which may be -1. */
static bool offer(const struct run *run, struct sr_found_file file)
{
    bool goes_on = file.fd < 0 || !is_news(run->search, &file) || run->visit(run->context, &file);

    if (file.fd >= 0)
        close(file.fd);
    return goes_on;
}

static bool offer_installed(const struct run *run, const char *path)
{
    return offer(run,
                 (struct sr_found_file){.fd = sr_open_regular(path, 0), .path = path, .root = ""});
}

/* The next folder of PATH, with a slash after it; false after the last. */
static bool next_folder(const char **rest, char folder[PATH_MAX])
{
    size_t length = *rest ? strcspn(*rest, ":") : 0;

    if (!*rest)
        return false;
    snprintf(folder, PATH_MAX, "%.*s/", length ? (int)length : 1, length ? *rest : ".");
    *rest = (*rest)[length] ? *rest + length + 1 : NULL;
    return true;
}

static char *resolve(const char *binary)
{
    char *found = realpath(binary, NULL), folder[PATH_MAX], path[2 * PATH_MAX];
    const char *rest = strchr(binary, '/') ? NULL : getenv("PATH");
    struct stat status;

    if (found && rest && stat(found, &status) == 0 && !S_ISREG(status.st_mode)) {
        free(found);
        found = NULL;
    }
    while (!found && next_folder(&rest, folder)) {
        snprintf(path, sizeof(path), "%s%s", folder, binary);
        found = realpath(path, NULL);
    }
    return found;
}

static bool visit_installed(const struct run *run)
{
    struct sr_file_search *search = run->search;
    const struct sr_request_spec *spec = search->spec;
    bool goes_on = true;

    if (spec->binary) {
        free(search->real_path);
        search->real_path = resolve(spec->binary);
        /* A path through /proc/PID/root resolves to one that means another file here. */
        if (strchr(spec->binary, '/'))
            return offer_installed(run, spec->binary);
        return !search->real_path || offer_installed(run, search->real_path);
    }
    for (size_t i = 0; i < SR_COUNT(spec->preset->installed) && spec->preset->installed[i]; i++) {
        glob_t paths = {0};

        if (glob(spec->preset->installed[i], 0, NULL, &paths) == 0)
            for (size_t j = 0; goes_on && j < paths.gl_pathc; j++)
                goes_on = offer_installed(run, paths.gl_pathv[j]);
        globfree(&paths);
    }
    return goes_on;
}

static bool is_library(const char *path)
{
    return path && strstr(sr_path_name(path), ".so");
}

/* Takes the kernel's mark off the path of a file that was replaced. */
static bool is_wanted(const struct sr_file_search *search, char *path)
{
    const struct sr_request_spec *spec = search->spec;
    size_t length = strlen(path);

    if (length > strlen(DELETED) && strcmp(path + length - strlen(DELETED), DELETED) == 0)
        path[length - strlen(DELETED)] = '\0';
    if (!spec->binary) {
        for (size_t i = 0; i < SR_COUNT(spec->preset->programs) && spec->preset->programs[i]; i++)
            if (strcmp(sr_path_name(path), spec->preset->programs[i]) == 0)
                return true;
        return false;
    }
    if (search->real_path && strcmp(path, search->real_path) == 0 &&
        strncmp(spec->binary, "/proc/", strlen("/proc/")) != 0)
        return true;
    return strcmp(strchr(spec->binary, '/') ? path : sr_path_name(path), spec->binary) == 0;
}

static bool visit_libraries(const struct run *run, const char *process, const char *root)
{
    char path[PROC_PATH_BYTES + PATH_MAX], *line = NULL;
    size_t capacity = 0;
    bool goes_on = true;
    FILE *maps;

    snprintf(path, sizeof(path), "/proc/%s/maps", process);
    maps = fopen(path, "re");
    while (maps && goes_on && getline(&line, &capacity, maps) > 0) {
        char *mapped = strchr(line, '/');
        int fd;

        line[strcspn(line, "\n")] = '\0';
        if (!mapped || !strstr(line, " r-xp ") || !is_wanted(run->search, mapped))
            continue;
        snprintf(path, sizeof(path), "/proc/%s/map_files/%.*s", process, (int)strcspn(line, " "),
                 line);
        fd = sr_open_regular(path, 0);
        snprintf(path, sizeof(path), "%s%s", root, mapped);
        goes_on = offer(run, (struct sr_found_file){.fd = fd >= 0 ? fd : sr_open_regular(path, 0),
                                                    .path = mapped,
                                                    .root = root,
                                                    .is_running = true});
    }
    free(line);
    if (maps)
        fclose(maps);
    return goes_on;
}

static bool visit_process(const struct run *run, const char *process)
{
    char link[PROC_PATH_BYTES], root[PROC_PATH_BYTES], path[PATH_MAX];
    ssize_t length;

    snprintf(link, sizeof(link), "/proc/%s/exe", process);
    length = readlink(link, path, sizeof(path) - 1);
    if (length <= 0)
        return true;
    path[length] = '\0';
    snprintf(root, sizeof(root), "/proc/%s/root", process);
    if (is_wanted(run->search, path))
        return offer(run, (struct sr_found_file){.fd = sr_open_regular(link, 0),
                                                 .path = path,
                                                 .root = root,
                                                 .is_running = true});
    return !is_library(run->search->spec->binary) || visit_libraries(run, process, root);
}

bool sr_file_search_run(struct sr_file_search *search, sr_file_visitor *visit, void *context)
{
    const struct run run = {search, visit, context};
    bool goes_on = visit_installed(&run);
    DIR *processes = opendir("/proc");

    for (const struct dirent *entry; goes_on && processes && (entry = readdir(processes));)
        goes_on = !isdigit((unsigned char)*entry->d_name) || visit_process(&run, entry->d_name);
    if (processes)
        closedir(processes);
    return goes_on;
}

static void offer_folder(struct sr_near *near, const char *path)
{
    DIR *folder = opendir(path);

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name != '.')
            sr_near_offer(near, entry->d_name);
    if (folder)
        closedir(folder);
}

bool sr_file_search_fail(const struct sr_file_search *search, struct sr_error *err)
{
    const char *binary = search->spec->binary, *rest = getenv("PATH");
    struct sr_near near = {.wanted = binary ? sr_path_name(binary) : NULL};
    char folder[PATH_MAX];

    if (!binary)
        return sr_fail(err, SR_USAGE,
                       "%s is neither running nor installed as %s; name its file, as in %s:BINARY",
                       search->spec->preset->programs[0], search->spec->preset->installed[0],
                       search->spec->preset->name);
    if (access(binary, R_OK) == 0)
        return sr_fail(err, SR_USAGE, "%.200s is not a regular file", binary);
    if (errno != ENOENT)
        return sr_fail_errno(err, "cannot read %.200s", binary);
    snprintf(folder, sizeof(folder), "%.*s.", (int)(near.wanted - binary), binary);
    offer_folder(&near, folder);
    while (near.wanted == binary && next_folder(&rest, folder))
        offer_folder(&near, folder);
    return sr_fail(err, SR_USAGE, "there is no file %.200s, here or in a running process%s", binary,
                   sr_near_list(&near));
}

void sr_file_search_free(struct sr_file_search *search)
{
    free(search->real_path);
    sr_array_free(&search->seen);
}
