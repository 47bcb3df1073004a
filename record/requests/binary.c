#include "record/requests/binary.h"

#include "base/array.h"
#include "symbols/debug_file.h"

#include <string.h>
#include <unistd.h>

/* libelf holds each section that is read, and a sparse file can claim any size. */
#define MAX_SECTION_BYTES (512U << 20)
#define USDT_NOTE_TYPE 3

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

bool sr_probed_binary_open(struct sr_probed_binary *binary, int fd, const char *root,
                           const char *path, struct sr_error *err)
{
    struct sr_elf *layout = &binary->layout;

    *binary =
        (struct sr_probed_binary){.path = path, .source = sr_source_of_fd(fd), .debug_fd = -1};
    if (!sr_elf_parse(&binary->source, layout))
        return sr_fail(err, SR_USAGE,
                       "%.200s is no ELF program or library; if it is a script, name the program "
                       "that runs it",
                       path);
    if (layout->machine != OWN_MACHINE || !layout->is_64_bit || layout->is_debug_file)
        return sr_fail(err, SR_USAGE, "%.200s has no 64-bit code for this machine", path);
    binary->handles[0] = elf_begin(fd, ELF_C_READ, NULL);
    if (!layout->symtab.symbols.size)
        binary->debug_fd = sr_debug_file_open(&binary->source, layout, root, path);
    if (binary->debug_fd >= 0)
        binary->handles[1] = elf_begin(binary->debug_fd, ELF_C_READ, NULL);
    return binary->handles[0] || sr_fail_memory(err);
}

void sr_probed_binary_close(struct sr_probed_binary *binary)
{
    for (size_t i = 0; i < SR_COUNT(binary->handles); i++)
        elf_end(binary->handles[i]);
    if (binary->debug_fd >= 0)
        close(binary->debug_fd);
}

static Elf_Data *data_of(Elf_Scn *section)
{
    GElf_Shdr header;

    return gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
                   header.sh_size <= MAX_SECTION_BYTES
               ? elf_getdata(section, NULL)
               : NULL;
}

static Elf_Scn *find_section(Elf *handle, const char *wanted, GElf_Shdr *header)
{
    size_t names;

    if (elf_getshdrstrndx(handle, &names) != 0 || !data_of(elf_getscn(handle, names)))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(handle, section));) {
        const char *name =
            gelf_getshdr(section, header) ? elf_strptr(handle, names, header->sh_name) : NULL;

        if (name && strcmp(name, wanted) == 0)
            return section;
    }
    return NULL;
}

bool sr_probed_binary_has_section(const struct sr_probed_binary *binary, const char *name)
{
    GElf_Shdr header;

    return find_section(binary->handles[0], name, &header);
}

bool sr_probed_binary_code_offset(const struct sr_probed_binary *binary, uint64_t address,
                                  uint64_t *offset)
{
    uint64_t same;

    return address && sr_elf_offset_of(&binary->layout, address, offset) &&
           sr_elf_address_of(&binary->layout, *offset, &same) && same == address;
}

bool sr_probed_binary_maps_twice(const struct sr_probed_binary *binary, uint64_t offset)
{
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE), page = offset / page_bytes;
    GElf_Phdr segment;
    int count = 0;

    for (int i = 0; gelf_getphdr(binary->handles[0], i, &segment); i++)
        count += segment.p_type == PT_LOAD && segment.p_flags & PF_W && segment.p_filesz &&
                 segment.p_offset / page_bytes <= page &&
                 page <= (segment.p_offset + segment.p_filesz - 1) / page_bytes;
    return count > 1;
}

static bool visit_table(Elf *handle, const char *table, sr_symbol_visitor *visit, void *context)
{
    GElf_Shdr header;
    Elf_Scn *section = handle ? find_section(handle, table, &header) : NULL;
    Elf_Data *symbols = section ? data_of(section) : NULL;
    GElf_Sym symbol;

    if (!symbols || !data_of(elf_getscn(handle, header.sh_link)))
        return true;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(handle, header.sh_link, symbol.st_name);

        if (name && *name && !visit(context, name, &symbol))
            return false;
    }
    return true;
}

bool sr_probed_binary_symbols(const struct sr_probed_binary *binary, sr_symbol_visitor *visit,
                              void *context)
{
    return visit_table(binary->handles[0], ".dynsym", visit, context) &&
           visit_table(binary->handles[0], ".symtab", visit, context) &&
           visit_table(binary->handles[1], ".symtab", visit, context);
}

const char *sr_probed_binary_import(const struct sr_probed_binary *binary, uint64_t slot)
{
    static const char *const tables[] = {".rela.plt", ".rela.dyn"};
    Elf *handle = binary->handles[0];
    GElf_Shdr dynamic, header;
    Elf_Data *symbols = data_of(find_section(handle, ".dynsym", &dynamic));
    GElf_Rela relocation;
    GElf_Sym symbol;

    if (!symbols || !data_of(elf_getscn(handle, dynamic.sh_link)))
        return NULL;
    for (size_t table = 0; table < SR_COUNT(tables); table++) {
        Elf_Data *relocations = data_of(find_section(handle, tables[table], &header));

        for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++)
            if (relocation.r_offset == slot &&
                gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
                return elf_strptr(handle, dynamic.sh_link, symbol.st_name);
    }
    return NULL;
}

/* Three addresses and three strings. `base` is where the file's base section is now, or 0: a tool
 * that moves a linked file's sections does not change its notes. */
static bool read_note(const struct sr_probed_binary *binary, const char *body, size_t size,
                      uint64_t base, struct sr_usdt_note *note)
{
    const char **strings[] = {&note->provider, &note->name, &note->arguments};
    struct {
        uint64_t probe, base, semaphore;
    } addresses;
    size_t used = sizeof(addresses);
    uint64_t shift;

    if (size < used)
        return false;
    memcpy(&addresses, body, used);
    for (size_t i = 0; i < SR_COUNT(strings); i++) {
        if (!memchr(body + used, '\0', size - used))
            return false;
        *strings[i] = body + used;
        used += strlen(body + used) + 1;
    }
    shift = base && addresses.base ? base - addresses.base : 0;
    note->semaphore_offset = 0;
    return sr_probed_binary_code_offset(binary, addresses.probe + shift, &note->offset) &&
           (!addresses.semaphore || sr_elf_offset_of(&binary->layout, addresses.semaphore + shift,
                                                     &note->semaphore_offset));
}

bool sr_probed_binary_notes(const struct sr_probed_binary *binary, sr_note_visitor *visit,
                            void *context)
{
    GElf_Shdr header;
    Elf *handle = binary->handles[0];
    uint64_t base = find_section(handle, ".stapsdt.base", &header) ? header.sh_addr : 0;
    Elf_Data *notes = data_of(find_section(handle, ".note.stapsdt", &header));
    size_t next = 0, name, body;
    GElf_Nhdr head;

    while (notes && (next = gelf_getnote(notes, next, &head, &name, &body))) {
        struct sr_usdt_note note;

        if (head.n_type == USDT_NOTE_TYPE &&
            read_note(binary, (const char *)notes->d_buf + body, head.n_descsz, base, &note) &&
            !visit(context, &note))
            return false;
    }
    return true;
}
