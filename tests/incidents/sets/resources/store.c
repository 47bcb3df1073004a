/* store JOB FILE: a service that commits to the file, fetches from it, or looks up in its map. */
#include "span.h"

#include <sys/mman.h>

#define PAGE 4096L
#define RECORD (64 * PAGE)

static _Alignas(PAGE) char buffer[RECORD];

static void check(int is_done)
{
    if (!is_done) {
        perror("store");
        exit(1);
    }
}

static void commit_entry(int fd)
{
    check(pwrite(fd, buffer, PAGE, 0) == PAGE && fdatasync(fd) == 0);
}

static void fetch_record(int fd, long size)
{
    check(pread(fd, buffer, RECORD, random() % (size / RECORD) * RECORD) == RECORD);
}

static void look_up_records(const volatile char *map, long size)
{
    for (int i = 0; i < 100; i++)
        buffer[0] = map[random() % size];
}

int main(int argc, char **argv)
{
    int fd = argc == 3 ? open(argv[2], O_RDWR | (argv[1][0] == 'f' ? O_DIRECT : 0)) : -1;
    long size = lseek(fd, 0, SEEK_END);
    char *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

    check(map != MAP_FAILED && madvise(map, size, MADV_RANDOM) == 0);
    for (;; usleep(2000)) {
        if (argv[1][0] == 'c')
            SPAN("commit", commit_entry(fd));
        else if (argv[1][0] == 'f')
            SPAN("fetch", fetch_record(fd, size));
        else
            SPAN("lookups", look_up_records(map, size));
    }
}
