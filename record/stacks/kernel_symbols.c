#include "record/stacks/kernel_symbols.h"

#include "base/array.h"
#include "base/map.h"
#include "record/stacks/shared.h"

#include <string.h>

/* A reading costs a tenth of a second, and some addresses never have a symbol. */
#define MIN_PAUSE_NS SR_SECOND
#define MAX_PAUSE_NS (600 * SR_SECOND)

struct sr_kernel_symbols {
    pthread_mutex_t lock;
    pthread_cond_t has_read;
    struct sr_thread_handle reader;
    struct sr_kallsyms *first, *latest;
    bool is_ready, is_reading;
    int64_t next_reading_ns, pause_ns;
    /* What has happened by now, and what had when the latest table was read. */
    uint64_t programs, programs_read;
    uint64_t modules, modules_read;
    int64_t modules_checked_ns;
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
    uint64_t modules = hash_modules(), programs;
    struct sr_kallsyms *table = NULL;
    FILE *file;

    pthread_mutex_lock(&symbols->lock);
    /* Our own programs are loaded after the first reading, and nothing counts them. */
    programs = symbols->is_ready ? symbols->programs : UINT64_MAX;
    pthread_mutex_unlock(&symbols->lock);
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
        symbols->programs_read = programs;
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

    if (symbols->reader.is_running)
        pthread_join(symbols->reader.id, NULL);
    symbols->reader.is_running = false;
    return sr_thread_begin(&symbols->reader, "rec-kallsyms", read_symbols, symbols, &ignored);
}

struct sr_kernel_symbols *sr_kernel_symbols_open(void)
{
    struct sr_kernel_symbols *symbols = calloc(1, sizeof(*symbols));

    if (!symbols)
        return NULL;
    pthread_mutex_init(&symbols->lock, NULL);
    pthread_cond_init(&symbols->has_read, NULL);
    symbols->pause_ns = MIN_PAUSE_NS;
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
    if (symbols->reader.is_running)
        pthread_join(symbols->reader.id, NULL);
    if (symbols->latest != symbols->first)
        sr_kallsyms_free(symbols->latest);
    sr_kallsyms_free(symbols->first);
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
        pthread_cond_wait(&symbols->has_read, &symbols->lock);
}

const struct sr_kallsyms *sr_kernel_symbols_first(struct sr_kernel_symbols *symbols)
{
    lock_when_ready(symbols);
    pthread_mutex_unlock(&symbols->lock);
    return symbols->first;
}

void sr_kernel_symbols_note_changes(struct sr_kernel_symbols *symbols, uint64_t changes)
{
    pthread_mutex_lock(&symbols->lock);
    symbols->programs = changes;
    pthread_mutex_unlock(&symbols->lock);
}

/* Other code may have taken the place of a module or a program. */
static bool is_current(struct sr_kernel_symbols *symbols, const struct sr_kernel_symbol *symbol)
{
    int64_t now_ns;

    if (!symbol->module[0])
        return true;
    if (!strcmp(symbol->module, "bpf"))
        return symbols->programs == symbols->programs_read;
    now_ns = sr_stacks_now_ns();
    if (now_ns > symbols->modules_checked_ns + SR_SECOND) {
        symbols->modules_checked_ns = now_ns;
        symbols->modules = hash_modules();
    }
    return symbols->modules == symbols->modules_read;
}

static void reread_soon(struct sr_kernel_symbols *symbols)
{
    int64_t now_ns = sr_stacks_now_ns();

    if (symbols->is_reading || now_ns < symbols->next_reading_ns)
        return;
    if (now_ns > symbols->next_reading_ns + MAX_PAUSE_NS)
        symbols->pause_ns = MIN_PAUSE_NS;
    symbols->next_reading_ns = now_ns + symbols->pause_ns;
    symbols->pause_ns = SR_MIN(symbols->pause_ns * 4, MAX_PAUSE_NS);
    symbols->is_reading = begin_reading(symbols);
}

static void copy_text(char *to, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memcpy(to, text, length);
    to[length] = '\0';
}

bool sr_kernel_symbols_find(struct sr_kernel_symbols *symbols, uint64_t address, bool may_reread,
                            struct sr_kernel_place *place)
{
    struct sr_kernel_symbol symbol;
    bool found;

    lock_when_ready(symbols);
    found = sr_kallsyms_at(symbols->latest, address, &symbol) && is_current(symbols, &symbol);
    if (found) {
        copy_text(place->name, sizeof(place->name), symbol.name);
        copy_text(place->module, sizeof(place->module), symbol.module);
        place->offset = address - symbol.base;
        place->flags = symbol.flags;
        place->is_code = symbol.is_code;
    } else if (may_reread) {
        reread_soon(symbols);
    }
    pthread_mutex_unlock(&symbols->lock);
    return found;
}
