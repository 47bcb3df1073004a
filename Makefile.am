# One non-recursive build. Each folder lists its own files in a local.am, included below.

AM_CPPFLAGS = -I$(srcdir) -D_POSIX_C_SOURCE=200809L -D_FILE_OFFSET_BITS=64 \
    -DSR_REC_NAME='"$(REC_NAME)"' -DSR_REP_NAME='"$(REP_NAME)"' -DSR_VERSION='"$(VERSION)"' \
    $(ZSTD_CFLAGS) $(ZLIB_CFLAGS)
# The loops over columns are written to be vectorised, which gcc hardly does at -O2 unless asked.
AM_CFLAGS = -std=c11 -ftree-vectorize -Wall -Wextra $(WERROR) $(SANITIZE)
ARFLAGS = cr

bin_PROGRAMS = rep
noinst_LIBRARIES = libformat.a libreport.a
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

libformat_a_SOURCES =
FORMAT_LIBS = libformat.a $(ZSTD_LIBS)

libreport_a_SOURCES =
nodist_libreport_a_SOURCES =
REPORT_LIBS = libreport.a

libsymbols_a_SOURCES =
libsymbols_a_CPPFLAGS = $(AM_CPPFLAGS) -D_GNU_SOURCE $(SYMBOLS_CFLAGS)
if HAVE_SYMBOLS
noinst_LIBRARIES += libsymbols.a
REPORT_LIBS += libsymbols.a $(SYMBOLS_LIBS)
endif

REPORT_LIBS += $(FORMAT_LIBS) $(ZLIB_LIBS) -lm
rep_SOURCES = report/main.c
rep_LDADD = $(REPORT_LIBS)

RECORD_CPPFLAGS = $(AM_CPPFLAGS) -D_GNU_SOURCE $(LIBBPF_CFLAGS) $(UNWIND_CFLAGS) $(SYMBOLS_CFLAGS)
RECORD_LIBS = librecord.a libsymbols.a $(FORMAT_LIBS) $(LIBBPF_LIBS) $(UNWIND_LIBS) \
    $(SYMBOLS_LIBS) $(ZLIB_LIBS) -lpthread
librecord_a_SOURCES =
librecord_a_CPPFLAGS = $(RECORD_CPPFLAGS)
rec_SOURCES = record/main.c
rec_CPPFLAGS = $(RECORD_CPPFLAGS)
rec_LDADD = $(RECORD_LIBS)
if BUILD_REC
bin_PROGRAMS += rec
noinst_LIBRARIES += librecord.a
endif

include base/local.am
include format/local.am
include sites/local.am
include symbols/local.am
include bpf/local.am
include record/local.am
include record/capture/local.am
include record/objects/local.am
include record/runtimes/local.am
include record/stacks/local.am
include record/requests/local.am
include report/local.am
include report/import/local.am
include report/replay/local.am
include report/spill/local.am
include report/tables/local.am
include report/waits/local.am
include report/timing/local.am
include report/resources/local.am
include report/findings/local.am
include report/explain/local.am
include report/words/local.am
include report/why/local.am
include report/requests/local.am
include report/page/local.am
include report/share/local.am
include packaging/local.am
include tests/local.am
