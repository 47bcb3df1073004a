#include "record/stacks/kernel_symbols.h"

#include "base/array.h"
#include "base/map.h"
#include "record/host/thread.h"

#include <string.h>

#define PAUSE_NS (5 * SR_SECOND) /* A reading costs a tenth of a second. */
#define MAX_PROGRAMS 2048

struct program {
    uint64_t start;
    uint32_t size;
    char name[68]; /* Empty if it has gone. */
};

struct sr_kernel_symbols {
    pthread_mutex_t lock;
    pthread_cond_t has_read;
    struct sr_thread_handle reader;
    struct sr_kallsyms *first, *latest;
    bool is_ready, is_reading;
    int64_t next_reading_ns, modules_checked_ns;
    uint64_t modules, modules_read;    /* Hashes: as of late, and as the table has them. */
    SR_ARRAY(struct program) programs; /* Changes since we began, the latest last. */
    bool has_dropped_programs;
};

bool sr_kernel_symbols_are_visible(void)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024], *type = NULL;
    uint64_t address = 0;

    /* Per-CPU variables may come first, and their addresses start at zero anyway. */
    while (file && (!type || (type[1] | 0x20) != 't') && fgets(line, sizeof(line), file))
        address = strtoull(line, &type, 16);
    if (file)
        fclose(file);
    return address != 0;
}

/* Each line is "name size users dependents state address". */
static uint64_t hash_modules(void)
{
    FILE *file = fopen("/proc/modules", "re");
    uint64_t hash = 0;
    char line[4096];

    while (file && fgets(line, sizeof(line), file)) {
        const char *address = strstr(line, " 0x");

        hash +=
            sr_hash_bytes(line, strcspn(line, " ")) ^ (address ? strtoull(address, NULL, 16) : 0);
    }
    if (file)
        fclose(file);
    return hash;
}

static void *read_symbols(void *argument)
{
    struct sr_kernel_symbols *symbols = argument;
    uint64_t modules = hash_modules();
    struct sr_kallsyms *table = NULL;
    FILE *file;

    sr_pace_begin();
    file = fopen("/proc/kallsyms", "re");
    if (file) {
        setvbuf(file, NULL, _IOFBF, 1 << 16);
        table = sr_kallsyms_parse(file);
        fclose(file);
    }
    pthread_mutex_lock(&symbols->lock);
    if (!symbols->is_ready)
        symbols->first = table;
    if (table) {
        if (symbols->latest != symbols->first)
            sr_kallsyms_free(symbols->latest);
        symbols->latest = table;
        symbols->modules = symbols->modules_read = modules;
    }
    symbols->is_ready = true;
    symbols->is_reading = false;
    pthread_cond_broadcast(&symbols->has_read);
    pthread_mutex_unlock(&symbols->lock);
    return NULL;
}

static bool begin_reading(struct sr_kernel_symbols *symbols)
{
    struct sr_error ignored;

    sr_thread_await(&symbols->reader, INT64_MAX);
    return sr_thread_begin(&symbols->reader, "rec-kallsyms", read_symbols, symbols, &ignored);
}

struct sr_kernel_symbols *sr_kernel_symbols_open(void)
{
    struct sr_kernel_symbols *symbols = calloc(1, sizeof(*symbols));

    if (!symbols)
        return NULL;
    pthread_mutex_init(&symbols->lock, NULL);
    pthread_cond_init(&symbols->has_read, NULL);
    return symbols;
}

void sr_kernel_symbols_read_ahead(struct sr_kernel_symbols *symbols)
{
    pthread_mutex_lock(&symbols->lock);
    symbols->is_reading = begin_reading(symbols);
    pthread_mutex_unlock(&symbols->lock);
}

void sr_kernel_symbols_close(struct sr_kernel_symbols *symbols)
{
    if (!symbols)
        return;
    sr_thread_await(&symbols->reader, INT64_MAX);
    if (symbols->latest != symbols->first)
        sr_kallsyms_free(symbols->latest);
    sr_kallsyms_free(symbols->first);
    sr_array_free(&symbols->programs);
    pthread_cond_destroy(&symbols->has_read);
    pthread_mutex_destroy(&symbols->lock);
    free(symbols);
}

static void lock_when_ready(struct sr_kernel_symbols *symbols)
{
    pthread_mutex_lock(&symbols->lock);
    if (!symbols->is_ready && !symbols->is_reading) {
        symbols->is_reading = true;
        pthread_mutex_unlock(&symbols->lock);
        read_symbols(symbols);
        pthread_mutex_lock(&symbols->lock);
    }
    while (!symbols->is_ready)
        sr_condition_wait(&symbols->has_read, &symbols->lock, SR_NO_DEADLINE);
}

const struct sr_kallsyms *sr_kernel_symbols_first(struct sr_kernel_symbols *symbols)
{
    lock_when_ready(symbols);
    pthread_mutex_unlock(&symbols->lock);
    return symbols->first;
}

static void copy_text(char *to, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memcpy(to, text, length);
    to[length] = '\0';
}

void sr_kernel_symbols_note_program(struct sr_kernel_symbols *symbols, uint64_t start,
                                    uint32_t size, const char *name)
{
    struct program program = {.start = start, .size = size};

    copy_text(program.name, sizeof(program.name), name ? name : "");
    pthread_mutex_lock(&symbols->lock);
    if (symbols->programs.count == MAX_PROGRAMS) {
        symbols->programs.count /= 2;
        memcpy(symbols->programs.items, symbols->programs.items + symbols->programs.count,
               symbols->programs.count * sizeof(program));
        symbols->has_dropped_programs = true;
    }
    symbols->has_dropped_programs |= !sr_array_push(&symbols->programs, program);
    pthread_mutex_unlock(&symbols->lock);
}

static const struct program *find_program(const struct sr_kernel_symbols *symbols, uint64_t address)
{
    for (size_t i = symbols->programs.count; i-- > 0;)
        if (address - symbols->programs.items[i].start < symbols->programs.items[i].size)
            return &symbols->programs.items[i];
    return NULL;
}

/* If they have changed, it starts reading the table again. */
static bool have_modules_changed(struct sr_kernel_symbols *symbols)
{
    int64_t now_ns = sr_clock_now_ns();

    if (now_ns > symbols->modules_checked_ns + SR_SECOND) {
        symbols->modules_checked_ns = now_ns;
        symbols->modules = hash_modules();
    }
    if (symbols->modules == symbols->modules_read)
        return false;
    if (!symbols->is_reading && now_ns >= symbols->next_reading_ns) {
        symbols->next_reading_ns = now_ns + PAUSE_NS;
        symbols->is_reading = begin_reading(symbols);
    }
    return true;
}

bool sr_kernel_symbols_are_stale(struct sr_kernel_symbols *symbols)
{
    bool is_stale;

    lock_when_ready(symbols);
    is_stale = have_modules_changed(symbols);
    pthread_mutex_unlock(&symbols->lock);
    return is_stale;
}

/* Outside the kernel proper, other code may have taken the place of what the table lists. */
static bool find_current(struct sr_kernel_symbols *symbols, uint64_t address,
                         struct sr_kernel_symbol *symbol)
{
    bool is_listed = sr_kallsyms_at(symbols->latest, address, symbol);
    const struct program *program;

    if (is_listed && !symbol->module[0])
        return true;
    program = find_program(symbols, address);
    if (program && program->name[0]) {
        *symbol = (struct sr_kernel_symbol){
            .name = program->name, .module = "bpf", .base = program->start, .is_code = true};
        return true;
    }
    if (have_modules_changed(symbols) || !is_listed)
        return false;
    return strcmp(symbol->module, "bpf") != 0 || (!program && !symbols->has_dropped_programs);
}

bool sr_kernel_symbols_find(struct sr_kernel_symbols *symbols, uint64_t address,
                            struct sr_kernel_place *place)
{
    struct sr_kernel_symbol symbol;
    bool found;

    lock_when_ready(symbols);
    found = find_current(symbols, address, &symbol);
    if (found) {
        copy_text(place->name, sizeof(place->name), symbol.name);
        copy_text(place->module, sizeof(place->module), symbol.module);
        place->offset = address - symbol.base;
        place->flags = symbol.flags;
        place->is_code = symbol.is_code;
    }
    pthread_mutex_unlock(&symbols->lock);
    return found;
}
