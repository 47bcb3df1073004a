/* Adding to a ledger. Each table is bounded: once it is full, newcomers share a coarser entry.
 * Each function gives an id, and 0 if memory ran out. It may move the table's entries. */
#ifndef SR_REPORT_WAITS_TABLES_H
#define SR_REPORT_WAITS_TABLES_H

#include "report/waits/ledger.h"

SR_MUST_CHECK bool sr_tables_start(struct sr_ledger *ledger);
/* Frees what only adding needs. */
void sr_tables_close(struct sr_ledger *ledger);

/* `lasting` says that the thread has lived long enough to deserve an entry of its own. */
uint32_t sr_process_id(struct sr_ledger *ledger, const struct sr_thread *thread, uint32_t parent,
                       bool lasting);
uint32_t sr_place_id(struct sr_ledger *ledger, uint32_t process, uint32_t site, bool is_long);
uint32_t sr_place_of_sleep(struct sr_ledger *ledger, uint32_t process,
                           const struct sr_interval *sleep, bool is_long);
/* This one gives 0 for a sleep without an object, too. */
uint32_t sr_object_id(struct sr_ledger *ledger, const struct sr_interval *sleep, bool on_lock);
uint32_t sr_edge_id(struct sr_ledger *ledger, struct sr_edge_key key);
/* These may fill only a part of the table, so that a long wait keeps its waker. */
uint32_t sr_edge_id_of_short_wait(struct sr_ledger *ledger, struct sr_edge_key key);
SR_MUST_CHECK bool sr_note_connection(struct sr_ledger *ledger, uint32_t from, uint32_t to);
bool sr_has_connected(const struct sr_ledger *ledger, uint32_t from, uint32_t to);

#endif
