/* The kinds of `rec --trigger`. A row gives a kind its name on the command line and in the file,
 * its threshold in the hooks' settings, and rec's words for it. A hook then calls trip(), in
 * bpf/triggers.bpf.h. The order is the file's, so a new row goes last. */
#ifndef SR_FORMAT_TRIGGERS_H
#define SR_FORMAT_TRIGGERS_H

/* The constant; the name; a noun for such a stall; what its thread was; the text of --help. */
#define SR_TRIGGERS(X)                                                                   \
    X(DELAY, "delay", "a delay", "kept from a CPU", "a thread waits for a CPU")          \
    X(BLOCKED, "blocked", "a block", "blocked", "it stays in state D")                   \
    X(WAIT, "wait", "a wait", "held up", "it waits on a lock, write, I/O or reply")      \
    X(LAG, "lag", "a lag", "away from its event loop", "an event loop does not poll")    \
    X(REQUEST, "request", "a request", "in one request", "a request of --request lasts") \
    X(LATE, "late", "a late wakeup", "late", "a thread runs after its timer was due")

enum sr_trigger_kind {
    SR_TRIGGER_SIGNAL,
#define SR_TRIGGER_CONSTANT(constant, ...) SR_TRIGGER_##constant,
    SR_TRIGGERS(SR_TRIGGER_CONSTANT) SR_TRIGGER_KINDS
};

#endif
