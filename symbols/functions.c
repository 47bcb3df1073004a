#include "symbols/functions.h"

#include "symbols/demangle.h"
#include "symbols/go/pclntab.h"
#include "symbols/symtab.h"

#include <lzma.h>
#include <unistd.h>

#define MAX_MINI_BYTES (16U << 20)
/* What `xz -9` asks for; it touches only what it fills. */
#define MAX_XZ_MEMORY_BYTES (80U << 20)
#define XZ_STEP_BYTES 16384

struct sr_functions {
    struct sr_symtab full, dynamic;
    struct sr_go_table go;
    struct sr_source source;
    int debug_fd;
    SR_ARRAY(uint8_t) mini; /* The unpacked MiniDebugInfo: an ELF file. */
};

static bool unpack_mini(struct sr_functions *names, const struct sr_source *source,
                        struct sr_extent packed)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY_BYTES, 0);
    uint8_t input[XZ_STEP_BYTES];

    while (status == LZMA_OK && names->mini.count < MAX_MINI_BYTES &&
           stream.total_in < MAX_MINI_BYTES && sr_array_reserve(&names->mini, XZ_STEP_BYTES)) {
        if (!stream.avail_in) {
            size_t wanted = (size_t)SR_MIN(sizeof(input), packed.size - stream.total_in);

            stream.next_in = input;
            stream.avail_in =
                sr_source_read(source, packed.offset + stream.total_in, input, wanted);
        }
        stream.next_out = names->mini.items + names->mini.count;
        stream.avail_out = XZ_STEP_BYTES;
        status = lzma_code(&stream, LZMA_RUN);
        names->mini.count = (size_t)stream.total_out;
    }
    lzma_end(&stream);
    if (status != LZMA_STREAM_END)
        sr_array_free(&names->mini);
    return status == LZMA_STREAM_END;
}

static void load_companion(struct sr_functions *names, struct sr_source source, bool lists_all)
{
    struct sr_elf elf;

    if (!sr_elf_parse(&source, &elf))
        return;
    /* Sizes are supplied within code sections, which is only right if no function is left out. */
    if (!lists_all)
        elf.code_section_count = 0;
    sr_symtab_load(&names->full, &source, &elf, &elf.symtab);
}

struct sr_functions *sr_functions_open(const struct sr_source *source, const struct sr_elf *elf,
                                       int debug_fd)
{
    struct sr_functions *names = calloc(1, sizeof(*names));

    if (!names) {
        if (debug_fd >= 0)
            close(debug_fd);
        return NULL;
    }
    names->debug_fd = debug_fd;
    names->source = *source;
    sr_go_table_find(source, elf, &names->go);
    if (debug_fd >= 0)
        load_companion(names, sr_source_of_fd(debug_fd), true);
    if (!names->full.functions.count)
        sr_symtab_load(&names->full, source, elf, &elf->symtab);
    if (!names->full.functions.count && elf->mini_debug_info.size &&
        unpack_mini(names, source, elf->mini_debug_info))
        load_companion(names, sr_source_of_buffer(names->mini.items, names->mini.count), false);
    sr_symtab_load(&names->dynamic, source, elf, &elf->dynsym);
    return names;
}

void sr_functions_free(struct sr_functions *names)
{
    if (!names)
        return;
    sr_symtab_free(&names->full);
    sr_symtab_free(&names->dynamic);
    sr_array_free(&names->mini);
    if (names->debug_fd >= 0)
        close(names->debug_fd);
    free(names);
}

char *sr_functions_name(const struct sr_functions *names, uint64_t address)
{
    struct sr_go_function function;
    char *name;

    /* First, so that a Go function has one name whether or not its program is stripped. */
    if (sr_go_function_at(&names->go, &names->source, address, &function))
        return sr_go_name(&names->go, &names->source, function.name);
    name = sr_symtab_name(&names->full, address);
    return sr_demangle(name ? name : sr_symtab_name(&names->dynamic, address));
}

size_t sr_functions_size_bytes(const struct sr_functions *names)
{
    size_t functions = names->full.functions.count + names->dynamic.functions.count;

    return sizeof(*names) + functions * sizeof(struct sr_function) + names->mini.count;
}
