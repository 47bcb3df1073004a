/* The libelf.a of elfutils 0.192, which Debian 13 has, calls four helpers that it leaves out. They
 * wrap <search.h>, for a tree whose first word is its root. This file is linked from an archive,
 * so a libelf that has its own keeps them. No two of our threads use one ELF file at a time. */
#define _GNU_SOURCE
#include <search.h>
#include <stddef.h>

typedef int compare_keys(const void *, const void *);

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_key)(void *))
{
    tdestroy(*root, free_key);
}

void *eu_tsearch(const void *key, void **root, compare_keys *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, compare_keys *compare)
{
    return tdelete(key, root, compare);
}
