#include "symbols/elf_file.h"

#include "base/array.h"

#include <gelf.h>
#include <pthread.h>
#include <string.h>

#define MAX_NOTE_BYTES 4096
#define MAX_NOTES 32
#define MAX_SECTION_NAME_BYTES 24

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

/* libelf allocates for every section at once, and extended numbering can claim billions. */
static bool has_plain_numbering(const struct sr_source *source)
{
    static const unsigned char zeros[8];
    unsigned char header[sizeof(Elf64_Ehdr)];
    bool wide;
    size_t table, count, segments;

    if (sr_source_read(source, 0, header, sizeof(header)) != sizeof(header))
        return false;
    wide = header[EI_CLASS] == ELFCLASS64;
    table = wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff);
    count = wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum);
    segments = wide ? offsetof(Elf64_Ehdr, e_phnum) : offsetof(Elf32_Ehdr, e_phnum);
    if (memcmp(header, ELFMAG, SELFMAG) != 0 || (header[segments] & header[segments + 1]) == 0xff)
        return false;
    return memcmp(header + count, zeros, 2) != 0 || !memcmp(header + table, zeros, wide ? 8 : 4);
}

static void find_build_id(Elf_Data *notes, struct sr_elf *elf)
{
    size_t next = 0, name, body;
    GElf_Nhdr note;

    while (notes && (next = gelf_getnote(notes, next, &note, &name, &body))) {
        const char *bytes = notes->d_buf;

        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
            !memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU))) {
            elf->build_id_bytes = SR_MIN(note.n_descsz, SR_MAX_BUILD_ID_BYTES);
            memcpy(elf->build_id, bytes + body, elf->build_id_bytes);
            return;
        }
    }
}

struct parse {
    const struct sr_source *source;
    Elf *handle;
    struct sr_elf *elf;
    unsigned notes;
};

static void read_notes(struct parse *parse, struct sr_extent notes, uint64_t alignment)
{
    if (parse->elf->build_id_bytes || notes.size > MAX_NOTE_BYTES || notes.offset > INT64_MAX ||
        notes.offset % 4 || parse->notes++ >= MAX_NOTES)
        return;
    find_build_id(elf_getdata_rawchunk(parse->handle, (int64_t)notes.offset, notes.size,
                                       alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
                  parse->elf);
}

static void read_segments(struct parse *parse, size_t count)
{
    struct sr_elf *elf = parse->elf;
    GElf_Phdr header;

    for (size_t i = 0; i < count && gelf_getphdr(parse->handle, (int)i, &header); i++) {
        struct sr_extent extent = {header.p_offset, header.p_vaddr, header.p_filesz};

        if (header.p_type == PT_LOAD && elf->segment_count < SR_ELF_MAX_EXTENTS) {
            /* A debug file keeps only the size in memory. */
            if (header.p_flags & PF_X)
                extent.size = header.p_memsz;
            elf->segment_is_code[elf->segment_count] = header.p_flags & PF_X;
            elf->segments[elf->segment_count++] = extent;
        } else if (header.p_type == PT_GNU_EH_FRAME) {
            elf->eh_frame_hdr = extent;
        } else if (header.p_type == PT_NOTE) {
            read_notes(parse, extent, header.p_align);
        }
    }
}

static struct sr_extent section_extent(const struct parse *parse, size_t index)
{
    GElf_Shdr header;

    if (!gelf_getshdr(elf_getscn(parse->handle, index), &header) || header.sh_type == SHT_NOBITS)
        return (struct sr_extent){0};
    return (struct sr_extent){header.sh_offset, header.sh_addr, header.sh_size};
}

static void note_named_section(struct parse *parse, uint64_t name_offset, struct sr_extent extent,
                               bool is_packed)
{
    struct sr_elf *elf = parse->elf;
    const struct {
        const char *name;
        struct sr_extent *extent;
    } wanted[] = {
        {".eh_frame", &elf->eh_frame},       {".debug_frame", &elf->debug_frame},
        {".gnu_debuglink", &elf->debuglink}, {".gnu_debugdata", &elf->mini_debug_info},
        {".rela.dyn", &elf->relocations},    {".data.rel.ro", &elf->relocated_constants},
        {".gopclntab", &elf->go.table},      {".data.rel.ro.gopclntab", &elf->go.table},
        {".go.module", &elf->go.module},     {".noptrdata", &elf->go.data},
    };
    char name[MAX_SECTION_NAME_BYTES + 1] = "";

    sr_source_read(parse->source, name_offset, name, MAX_SECTION_NAME_BYTES);
    for (size_t i = 0; i < SR_COUNT(wanted); i++) {
        if (strcmp(name, wanted[i].name) != 0)
            continue;
        *wanted[i].extent = extent;
        if (wanted[i].extent == &elf->debug_frame)
            elf->debug_frame_is_packed = is_packed;
    }
}

static void read_sections(struct parse *parse, size_t names_index)
{
    struct sr_extent names = section_extent(parse, names_index);
    struct sr_elf *elf = parse->elf;
    Elf_Scn *section = NULL;
    GElf_Shdr header;

    while ((section = elf_nextscn(parse->handle, section)) && gelf_getshdr(section, &header)) {
        struct sr_extent extent = {header.sh_offset, header.sh_addr, header.sh_size};

        if (header.sh_flags & SHF_EXECINSTR) {
            elf->is_debug_file |= header.sh_type == SHT_NOBITS;
            if (elf->code_section_count < SR_ELF_MAX_EXTENTS)
                elf->code_sections[elf->code_section_count++] = extent;
        } else if (header.sh_type == SHT_SYMTAB) {
            elf->symtab = (struct sr_elf_symbols){extent, section_extent(parse, header.sh_link)};
        } else if (header.sh_type == SHT_DYNSYM) {
            elf->dynsym = (struct sr_elf_symbols){extent, section_extent(parse, header.sh_link)};
        } else if (header.sh_type == SHT_NOTE) {
            read_notes(parse, extent, header.sh_addralign);
        } else if (header.sh_type != SHT_NOBITS && header.sh_name < names.size) {
            note_named_section(parse, names.offset + header.sh_name, extent,
                               header.sh_flags & SHF_COMPRESSED);
        }
    }
}

/* Making a debug file empties the segments and moves them. But linkers put each segment at the
 * first offset after the one before that is aligned like its address. That is known as far as the
 * first writable one, whose size in the file is not its size in memory. */
static void restore_offsets(struct parse *parse, size_t count)
{
    struct sr_elf *elf = parse->elf;
    size_t loaded = 0;
    uint64_t end = 0;
    GElf_Phdr header;

    for (size_t i = 0; i < count && gelf_getphdr(parse->handle, (int)i, &header); i++) {
        if (header.p_type != PT_LOAD)
            continue;
        if (loaded == elf->segment_count || !header.p_align)
            break;
        elf->segments[loaded].offset = end + ((header.p_vaddr - end) & (header.p_align - 1));
        end = elf->segments[loaded++].offset + header.p_memsz;
        if (header.p_flags & PF_W)
            break;
    }
    elf->segment_count = loaded;
}

bool sr_elf_parse(const struct sr_source *source, struct sr_elf *elf)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct parse parse = {.source = source, .elf = elf};
    GElf_Ehdr header;
    bool valid;

    *elf = (struct sr_elf){0};
    if (!has_plain_numbering(source))
        return false;
    pthread_once(&once, start_libelf);
    parse.handle = source->fd >= 0 ? elf_begin(source->fd, ELF_C_READ, NULL)
                                   : elf_memory((char *)source->bytes, source->size);
    valid = parse.handle && gelf_getehdr(parse.handle, &header);
    if (valid) {
        elf->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
        elf->is_big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
        elf->machine = header.e_machine;
        elf->entry = header.e_entry;
        read_segments(&parse, header.e_phnum);
        read_sections(&parse, header.e_shstrndx);
        if (elf->is_debug_file)
            restore_offsets(&parse, header.e_phnum);
    }
    elf_end(parse.handle);
    return valid;
}

bool sr_elf_address_of(const struct sr_elf *elf, uint64_t offset, uint64_t *address)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct sr_extent *segment = &elf->segments[i];

        if (elf->segment_is_code[i] && offset - segment->offset < segment->size) {
            *address = offset - segment->offset + segment->address;
            return true;
        }
    }
    return false;
}

bool sr_elf_offset_of(const struct sr_elf *elf, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct sr_extent *segment = &elf->segments[i];

        if (address - segment->address < segment->size) {
            *offset = address - segment->address + segment->offset;
            return true;
        }
    }
    return false;
}

bool sr_elf_bias_of(const struct sr_elf *elf, uint64_t start, uint64_t end, uint64_t offset,
                    uint64_t *bias)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct sr_extent *segment = &elf->segments[i];

        if (elf->segment_is_code[i] && segment->offset < offset + (end - start) &&
            offset < segment->offset + segment->size) {
            *bias = start - offset + segment->offset - segment->address;
            return true;
        }
    }
    return false;
}

bool sr_elf_has_build_id(const struct sr_elf *elf, const uint8_t *build_id, size_t size)
{
    return size && size == elf->build_id_bytes && !memcmp(elf->build_id, build_id, size);
}

bool sr_build_id_is_made_up(const uint8_t *build_id, size_t size)
{
    return size == SR_MADE_UP_ID_BYTES && !memcmp(build_id, SR_MADE_UP_ID_PREFIX, 4);
}
