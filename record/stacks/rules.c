#include "record/stacks/rules.h"

#include "record/stacks/machine.h"

#include <string.h>

#define TABLE_ADDRESS 8
#define SEARCH_BUDGET (1U << 18)

/* Exported for remote unwinders, but declared in no installed header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                               unw_proc_info_t *info, int need_unwind_info, void *argument);

struct rule_search {
    struct sr_file_reader reader;
    unw_word_t ip, fde;
    struct sr_rule *rule;
};

int sr_file_reader_read(struct sr_file_reader *reader, unw_word_t address, unw_word_t *word)
{
    const struct sr_rule_file *file = reader->file;
    uint64_t offset;

    *word = 0;
    if (!reader->reads_left)
        return -UNW_EINVAL;
    reader->reads_left--;
    offset = (address & ~SR_IN_FILE) - SR_DEBUG_FRAME_ADDRESS;
    if (offset < file->debug_frame.size) {
        memcpy(word, file->debug_frame.bytes + offset,
               SR_MIN(sizeof(*word), file->debug_frame.size - offset));
        return 0;
    }
    /* Records point at exception handlers too, which are of no interest. */
    if (!sr_elf_offset_of(file->elf, address & ~SR_IN_FILE, &offset))
        return 0;
    return sr_source_read(&file->source, offset, word, sizeof(*word)) == sizeof(*word)
               ? 0
               : -UNW_EINVAL;
}

static int no_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need,
                        void *argument)
{
    (void)space, (void)ip, (void)info, (void)need, (void)argument;
    return -UNW_EINVAL;
}

static void put_nothing(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

static int no_dynamic_info(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)argument;
    *address = 0;
    return -UNW_ENOINFO;
}

static int no_float(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value, int write,
                    void *argument)
{
    (void)space, (void)number, (void)write, (void)argument;
    *value = 0;
    return -UNW_EBADREG;
}

unw_addr_space_t sr_address_space_new(unw_accessors_t accessors)
{
    if (!accessors.find_proc_info)
        accessors.find_proc_info = no_procedure;
    accessors.put_unwind_info = put_nothing;
    accessors.get_dyn_info_list_addr = no_dynamic_info;
    accessors.access_fpreg = no_float;
    return unw_create_addr_space(&accessors, 0);
}

/* The record is known already, so libunwind gets a table of one entry, which any address finds. */
static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need,
                          void *argument)
{
    const struct rule_search *search = argument;
    unw_dyn_info_t table = {
        .end_ip = UINT64_MAX,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = search->fde, .table_data = TABLE_ADDRESS, .table_len = 1},
    };

    return search_unwind_table(space, ip, &table, info, need, argument);
}

static int read_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int write,
                       void *argument)
{
    const struct sr_fde_entry entry = {.start = INT32_MIN};
    struct rule_search *search = argument;

    (void)space;
    if (write)
        return -UNW_EINVAL;
    if (address != TABLE_ADDRESS)
        return sr_file_reader_read(&search->reader, address, word);
    memcpy(word, &entry, sizeof(*word));
    return 0;
}

static int read_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *word, int write,
                         void *argument)
{
    (void)space, (void)number;
    *word = ((const struct rule_search *)argument)->ip;
    return write ? -UNW_EINVAL : 0;
}

unw_addr_space_t sr_rule_space_new(void)
{
    return sr_address_space_new((unw_accessors_t){
        .find_proc_info = find_procedure, .access_mem = read_memory, .access_reg = read_register});
}

static int keep_state(void *argument, void *state, size_t size, unw_word_t start, unw_word_t end)
{
    struct rule_search *search = argument;

    if (search->ip < start || search->ip >= end || size > sizeof(search->rule->state))
        return 0;
    memcpy(search->rule->state, state, size);
    search->rule->size = size;
    return -UNW_ESTOPUNWIND;
}

static bool interpret(unw_addr_space_t space, const struct sr_rule_file *file, uint64_t address,
                      const struct sr_fde *fde, struct sr_rule *rule)
{
    struct rule_search search = {.reader = {file, SEARCH_BUDGET},
                                 .ip = address | SR_IN_FILE,
                                 .fde = fde->address | SR_IN_FILE,
                                 .rule = rule};
    unw_cursor_t cursor;

    /* libunwind indexes with the return column and does not check it. */
    if (fde->return_column >= SR_DWARF_REGISTERS || fde->address >= SR_IN_FILE)
        return false;
    rule->is_signal_frame = fde->is_signal_frame;
    if (unw_init_remote(&cursor, space, &search) == 0)
        unw_reg_states_iterate(&cursor, keep_state, &search);
    return rule->size != 0;
}

bool sr_rule_find(unw_addr_space_t space, struct sr_rule_file *file, uint64_t address,
                  struct sr_rule *rule)
{
    const struct sr_elf *elf = file->elf;
    struct sr_fde fde;

    rule->size = 0;
    if (elf->machine != SR_MACHINE || !elf->is_64_bit || elf->is_big_endian)
        return false;
    if (sr_fde_find(&file->index, &file->source, elf, address, &fde) &&
        interpret(space, file, address, &fde, rule))
        return true;
    return sr_debug_frame_find(&file->debug_frame, &file->source, elf, SR_IN_FILE, address, &fde) &&
           interpret(space, file, address, &fde, rule);
}

size_t sr_rule_file_size_bytes(const struct sr_rule_file *file)
{
    return file->index.built.count * sizeof(struct sr_fde_entry) +
           sr_debug_frame_size_bytes(&file->debug_frame);
}

void sr_rule_file_free(struct sr_rule_file *file)
{
    sr_fde_index_free(&file->index);
    sr_debug_frame_free(&file->debug_frame);
}
