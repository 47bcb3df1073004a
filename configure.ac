AC_INIT([schedrec], [0.1.0])
AC_CONFIG_SRCDIR([format/event.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_CANONICAL_HOST
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([rec], [AS_HELP_STRING([--disable-rec], [build rep alone])], [], [enable_rec=yes])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@], [by default address,undefined])],
    [AS_IF([test "$enableval" = yes], [enableval=address,undefined])
     AS_IF([test "$enableval" != no],
           [SANITIZE="-fsanitize=$enableval -fno-sanitize-recover=all -fno-omit-frame-pointer"])])
AC_SUBST([SANITIZE])

# Printed hints name the programs as installed, after --program-prefix and the like.
rename_program=`echo "$program_transform_name" | sed 's/\$\$/$/g'`
AC_SUBST([REC_NAME], [`echo rec | sed "$rename_program"`])
AC_SUBST([REP_NAME], [`echo rep | sed "$rename_program"`])

AC_SEARCH_LIBS([clock_gettime], [rt pthread])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4.0])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([CUNIT], [cunit], [have_cunit=yes], [have_cunit=no])
PKG_CHECK_MODULES([SYMBOLS], [libelf liblzma], [have_symbols=yes], [have_symbols=no])
AS_IF([test "$have_symbols" = yes], [
    AC_CHECK_LIB([iberty], [cplus_demangle], [SYMBOLS_LIBS="$SYMBOLS_LIBS -liberty"],
                 [have_symbols=no])])
AS_IF([test "$have_symbols" = yes],
      [AC_DEFINE([HAVE_SYMBOLS], [1], [Define if ELF symbols can be read.])])

AS_IF([test "$enable_rec" = yes], [
    AS_IF([test "$have_symbols" = no],
          [AC_MSG_ERROR([rec needs libelf, liblzma and libiberty; or pass --disable-rec])])
    PKG_CHECK_MODULES([LIBBPF], [libbpf >= 1.1])
    PKG_CHECK_MODULES([UNWIND], [libunwind-generic])
    AC_PATH_PROG([CLANG], [clang])
    AC_PATH_PROG([BPFTOOL], [bpftool], [], [$PATH:/usr/sbin:/sbin])
    AS_IF([test -z "$CLANG" || test -z "$BPFTOOL"],
          [AC_MSG_ERROR([rec needs clang and bpftool; or pass --disable-rec])])
    AS_CASE([$host_cpu], [x86_64], [BPF_ARCH=x86], [aarch64], [BPF_ARCH=arm64],
            [AC_MSG_ERROR([rec supports x86-64 and arm64; or pass --disable-rec])])
    AC_SUBST([BPF_ARCH])])

# Only tests use Python. The first on the PATH is often not the one that has the system's pytest.
AC_ARG_VAR([PYTHON], [a Python with pytest and hypothesis, for the tests])
AC_CACHE_CHECK([for a Python with pytest], [ac_cv_path_PYTHON], [
    AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
        [AS_IF(["$ac_path_PYTHON" -c 'import pytest, hypothesis' 2>/dev/null],
               [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])],
        [ac_cv_path_PYTHON=python3])])
AC_SUBST([PYTHON], [$ac_cv_path_PYTHON])

AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])
AM_CONDITIONAL([WINDOWS], [test "$host_os" = mingw32])
AM_CONDITIONAL([BUILD_REC], [test "$enable_rec" = yes])
AM_CONDITIONAL([HAVE_SYMBOLS], [test "$have_symbols" = yes])
AM_CONDITIONAL([HAVE_CUNIT], [test "$have_cunit" = yes])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
