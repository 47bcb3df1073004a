/* Where the kernel keeps what objects are read from. Rec finds each place in the kernel's BTF. With
 * libbpf's relocations, one field that a kernel has renamed would cost the whole recording; here it
 * costs one kind of object, and the trace says which. */
#ifndef SR_BPF_OBJECTS_LAYOUT_H
#define SR_BPF_OBJECTS_LAYOUT_H

/* clang-format off */
#define SR_OBJECT_FEATURES(X)              \
    X(ANY,     "all objects")              \
    X(PATHS,   "paths of files")           \
    X(DISKS,   "disks of files")           \
    X(PAGES,   "files of page faults")     \
    X(FUTEX,   "futexes")                  \
    X(LOCKS,   "file locks")               \
    X(CHILD,   "children")                 \
    X(PIPE,    "pipes")                    \
    X(EVENTFD, "eventfds")                 \
    X(SOCKET,  "sockets")                  \
    X(UNIX,    "Unix sockets")             \
    X(INET,    "TCP and UDP sockets")      \
    X(INET6,   "IPv6 sockets")             \
    X(EPOLL,   "what epoll found ready")   \
    X(POLL,    "what poll found ready")

/* X(feature, name, places). A place is a struct and a path of members, for their offset in bytes; a
 * struct alone, for its size; or % and a bit field, for its first bit within that byte. The first
 * place that exists counts. */
#define SR_LAYOUT(X)                                                                            \
    X(ANY, list_prev, "list_head.prev")                                                         \
    X(ANY, queue_head, "wait_queue_head.head")                                                  \
    X(ANY, entry_task, "wait_queue_entry.private")                                              \
    X(ANY, entry_link, "wait_queue_entry.entry")                                                \
    X(ANY, task_stack, "task_struct.stack")                                                     \
    X(ANY, task_sp, "task_struct.thread.sp task_struct.thread.cpu_context.sp")                  \
    X(ANY, task_tid, "task_struct.pid")                                                         \
    X(ANY, task_tgid, "task_struct.tgid")                                                       \
    X(ANY, task_leader, "task_struct.group_leader")                                             \
    X(ANY, task_start, "task_struct.start_time")                                                \
    X(ANY, task_execs, "task_struct.self_exec_id")                                              \
    X(ANY, task_pid, "task_struct.thread_pid")                                                  \
    X(ANY, task_pid_link, "task_struct.pid_links")                                              \
    X(ANY, task_files, "task_struct.files")                                                     \
    X(ANY, task_status, "task_struct.thread_info.status task_struct.thread_info.flags")         \
    X(ANY, pid_level, "pid.level")                                                              \
    X(ANY, pid_tasks, "pid.tasks")                                                              \
    X(ANY, pid_numbers, "pid.numbers")                                                          \
    X(ANY, upid_bytes, "upid")                                                                  \
    X(ANY, upid_number, "upid.nr")                                                              \
    X(ANY, upid_namespace, "upid.ns")                                                           \
    X(ANY, namespace_tree, "pid_namespace.idr.idr_rt.xa_head")                                  \
    X(ANY, node_shift, "xa_node.shift")                                                         \
    X(ANY, node_slots, "xa_node.slots")                                                         \
    X(ANY, files_users, "files_struct.count")                                                   \
    X(ANY, files_table, "files_struct.fdt")                                                     \
    X(ANY, table_size, "fdtable.max_fds")                                                       \
    X(ANY, table_files, "fdtable.fd")                                                           \
    X(ANY, file_inode, "file.f_inode")                                                          \
    X(ANY, file_mode, "file.f_mode")                                                            \
    X(ANY, file_private, "file.private_data")                                                   \
    X(ANY, file_dentry, "file.f_path.dentry")                                                   \
    X(ANY, dentry_name, "dentry.d_name.name")                                                   \
    X(ANY, inode_mode, "inode.i_mode")                                                          \
    X(ANY, inode_number, "inode.i_ino")                                                         \
    X(ANY, inode_generation, "inode.i_generation")                                              \
    X(ANY, inode_system, "inode.i_sb")                                                          \
    X(ANY, system_magic, "super_block.s_magic")                                                 \
    X(ANY, system_name, "super_block.s_id")                                                     \
    X(PATHS, file_mount, "file.f_path.mnt")                                                     \
    X(PATHS, dentry_parent, "dentry.d_parent")                                                  \
    X(PATHS, mount_public, "mount.mnt")                                                         \
    X(PATHS, mount_root, "mount.mnt.mnt_root")                                                  \
    X(PATHS, mount_parent, "mount.mnt_parent")                                                  \
    X(PATHS, mount_point, "mount.mnt_mountpoint")                                               \
    X(DISKS, system_device, "super_block.s_bdev")                                               \
    X(DISKS, device_disk, "block_device.bd_disk")                                               \
    X(DISKS, disk_name, "gendisk.disk_name")                                                    \
    X(PAGES, page_wait_entry, "wait_page_queue.wait")                                           \
    X(PAGES, page_wait_page, "wait_page_queue.folio wait_page_queue.page")                      \
    X(PAGES, page_wait_bit, "wait_page_queue.bit_nr")                                           \
    X(PAGES, page_cache, "folio.mapping page.mapping")                                          \
    X(PAGES, cache_inode, "address_space.host")                                                 \
    X(PAGES, cache_areas, "address_space.i_mmap.rb_root.rb_node")                               \
    X(PAGES, area_link, "vm_area_struct.shared.rb")                                             \
    X(PAGES, area_file, "vm_area_struct.vm_file")                                               \
    X(PAGES, file_cache, "file.f_mapping")                                                      \
    X(FUTEX, futex_link, "futex_q.list.node_list")                                              \
    X(FUTEX, futex_task, "futex_q.task")                                                        \
    X(FUTEX, futex_lock, "futex_q.lock_ptr")                                                    \
    X(FUTEX, futex_pi, "futex_q.pi_state")                                                      \
    X(FUTEX, futex_space, "futex_q.key.both.ptr")                                               \
    X(FUTEX, futex_page, "futex_q.key.both.word")                                               \
    X(FUTEX, futex_offset, "futex_q.key.both.offset")                                           \
    X(FUTEX, task_exit_word, "task_struct.clear_child_tid")                                     \
    X(FUTEX, task_memory, "task_struct.mm")                                                     \
    X(FUTEX, memory_code, "mm_struct.start_code")                                               \
    X(FUTEX, memory_heap, "mm_struct.start_brk")                                                \
    X(FUTEX, memory_heap_end, "mm_struct.brk")                                                  \
    X(FUTEX, memory_program, "mm_struct.exe_file")                                              \
    X(LOCKS, lock_blocker, "file_lock_core.flc_blocker file_lock.fl_blocker")                   \
    X(LOCKS, lock_granted, "file_lock_core.flc_list file_lock.fl_list")                         \
    X(LOCKS, lock_queued, "file_lock_core.flc_blocked_member file_lock.fl_blocked_member")      \
    X(LOCKS, lock_flags, "file_lock_core.flc_flags file_lock.fl_flags")                         \
    X(LOCKS, lock_type, "file_lock_core.flc_type file_lock.fl_type")                            \
    X(LOCKS, lock_tgid, "file_lock_core.flc_pid file_lock.fl_pid")                              \
    X(LOCKS, lock_queue, "file_lock_core.flc_wait file_lock.fl_wait")                           \
    X(LOCKS, lock_file, "file_lock_core.flc_file file_lock.fl_file")                            \
    X(LOCKS, inode_locks, "inode.i_flctx")                                                      \
    X(LOCKS, locks_flock, "file_lock_context.flc_flock")                                        \
    X(LOCKS, locks_posix, "file_lock_context.flc_posix")                                        \
    X(CHILD, task_signal, "task_struct.signal")                                                 \
    X(CHILD, task_children, "task_struct.children")                                             \
    X(CHILD, task_sibling, "task_struct.sibling")                                               \
    X(CHILD, task_traced, "task_struct.ptraced")                                                \
    X(CHILD, task_vfork, "task_struct.vfork_done")                                              \
    X(CHILD, signal_threads, "signal_struct.nr_threads")                                        \
    X(CHILD, signal_queue, "signal_struct.wait_chldexit")                                       \
    X(CHILD, wait_entry, "wait_opts.child_wait")                                                \
    X(CHILD, wait_type, "wait_opts.wo_type")                                                    \
    X(CHILD, wait_pid, "wait_opts.wo_pid")                                                      \
    X(PIPE, pipe_readers, "pipe_inode_info.rd_wait")                                            \
    X(PIPE, pipe_writers, "pipe_inode_info.wr_wait")                                            \
    X(EVENTFD, eventfd_queue, "eventfd_ctx.wqh")                                                \
    X(EVENTFD, eventfd_id, "eventfd_ctx.id")                                                    \
    X(SOCKET, socket_file, "socket.file")                                                       \
    X(SOCKET, socket_sock, "socket.sk")                                                         \
    X(SOCKET, socket_type, "socket.type")                                                       \
    X(SOCKET, socket_queue, "socket.wq.wait")                                                   \
    X(SOCKET, sock_socket, "sock.sk_socket")                                                    \
    X(SOCKET, sock_family, "sock.__sk_common.skc_family")                                       \
    X(SOCKET, sock_state, "sock.__sk_common.skc_state")                                         \
    X(UNIX, sock_unread, "sock.sk_wmem_alloc")                                                  \
    X(UNIX, sock_peer_pid, "sock.sk_peer_pid")                                                  \
    X(UNIX, unix_peer, "unix_sock.peer")                                                        \
    X(UNIX, unix_senders, "unix_sock.peer_wq.wait")                                             \
    X(UNIX, unix_address, "unix_sock.addr")                                                     \
    X(UNIX, address_users, "unix_address.refcnt")                                               \
    X(UNIX, address_bytes, "unix_address.len")                                                  \
    X(UNIX, address_name, "unix_address.name")                                                  \
    X(INET, sock_protocol, "sock.sk_protocol")                                                  \
    X(INET, sock_addresses, "sock.__sk_common.skc_addrpair")                                    \
    X(INET, sock_ports, "sock.__sk_common.skc_portpair")                                        \
    X(INET, sock_net, "sock.__sk_common.skc_net")                                               \
    X(INET, sock_backlog, "sock.sk_max_ack_backlog")                                            \
    X(INET, sock_choices, "sock.sk_userlocks")                                                  \
    X(INET, sock_choices_bit, "%sock.sk_userlocks")                                             \
    X(INET, tcp_bucket, "inet_connection_sock.icsk_bind_hash")                                  \
    X(INET, bucket_reuse, "inet_bind_bucket.fastreuse")                                         \
    X(INET, tcp_received_at, "inet_connection_sock.icsk_ack.lrcvtime")                          \
    X(INET, tcp_sent_at, "tcp_sock.lsndtime")                                                   \
    X(INET, tcp_sent, "tcp_sock.bytes_sent")                                                    \
    X(INET, tcp_acked, "tcp_sock.bytes_acked")                                                  \
    X(INET, tcp_written_to, "tcp_sock.write_seq")                                               \
    X(INET, tcp_acked_to, "tcp_sock.snd_una")                                                   \
    X(INET, tcp_received_to, "tcp_sock.rcv_nxt")                                                \
    X(INET, tcp_updated_by, "tcp_sock.snd_wl1")                                                 \
    X(INET6, sock_remote6, "sock.__sk_common.skc_v6_daddr")                                     \
    X(INET6, sock_local6, "sock.__sk_common.skc_v6_rcv_saddr")                                  \
    X(EPOLL, epoll_queue, "eventpoll.wq")                                                       \
    X(EPOLL, epoll_ready, "eventpoll.rdllist")                                                  \
    X(EPOLL, item_link, "epitem.rdllink")                                                       \
    X(EPOLL, item_file, "epitem.ffd.file")                                                      \
    X(EPOLL, item_epoll, "epitem.ep")                                                           \
    X(EPOLL, item_events, "epitem.event.events")                                                \
    X(POLL, poll_task, "poll_wqueues.polling_task")                                             \
    X(POLL, poll_triggered, "poll_wqueues.triggered")                                           \
    X(POLL, poll_count, "poll_wqueues.inline_index")                                            \
    X(POLL, poll_entries, "poll_wqueues.inline_entries")                                        \
    X(POLL, poll_more, "poll_wqueues.table")                                                    \
    X(POLL, more_next, "poll_table_page.next")                                                  \
    X(POLL, more_end, "poll_table_page.entry")                                                  \
    X(POLL, more_entries, "poll_table_page.entries")                                            \
    X(POLL, polled_bytes, "poll_table_entry")                                                   \
    X(POLL, polled_file, "poll_table_entry.filp")                                               \
    X(POLL, polled_events, "poll_table_entry.key")                                              \
    X(POLL, polled_entry, "poll_table_entry.wait")                                              \
    X(POLL, queue_owner, "wait_queue_head.lock.lock.owner wait_queue_head.lock")                \
    X(POLL, polled_queue, "poll_table_entry.wait_address")

enum sr_object_feature {
#define SR_FEATURE_CONSTANT(name, words) SR_READS_##name,
    SR_OBJECT_FEATURES(SR_FEATURE_CONSTANT)
};

struct sr_layout {
#define SR_LAYOUT_MEMBER(feature, name, places) uint32_t name;
    SR_LAYOUT(SR_LAYOUT_MEMBER)
};
/* clang-format on */

/* What a system call can be waiting for. */
enum sr_call_kind {
    SR_CALL_OTHER,
    /* These have a descriptor first. */
    SR_CALL_READ,
    SR_CALL_WRITE,
    SR_CALL_SYNC,
    SR_CALL_CONNECT,
    SR_CALL_SPLICE, /* And another third. */
    SR_CALL_SENDFILE,
    SR_CALL_EPOLL,

    SR_CALL_POLL,
    SR_CALL_SELECT,
    SR_CALL_FUTEX,
    SR_CALL_RESTART, /* Of a futex or a poll; the arguments are still theirs. */
    SR_CALL_LOCK,
    SR_CALL_WAIT,
    SR_CALL_VFORK,
};

#define SR_CALL_NUMBERS 512

struct sr_object_settings {
    uint32_t features; /* A bit for each sr_object_feature; 0 if objects are not recorded. */
    struct sr_layout at;
    uint8_t calls[2 * SR_CALL_NUMBERS]; /* Then those of 32-bit programs. */
};

#endif
