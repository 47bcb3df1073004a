AC_INIT([schedrec], [0.1.0])
AC_CONFIG_SRCDIR([format/event.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# SR_FIND_PROGRAM(VARIABLE, NAME, FOLDERS, TRIAL, ERROR): the first program of that name for which
# TRIAL succeeds. One that the user names must pass it too.
AC_DEFUN([SR_FIND_PROGRAM], [
    AC_MSG_CHECKING([for a working $2])
    sr_try_$2() { candidate=$[]1; { $4; } >&AS_MESSAGE_LOG_FD 2>&1; }
    AC_PATH_PROGS_FEATURE_CHECK([$1], [$2],
        [sr_try_$2 "$ac_path_$1" && ac_cv_path_$1=$ac_path_$1 ac_path_$1_found=:],
        [AC_MSG_ERROR([$5])], [$3])
    $1=$ac_cv_path_$1
    sr_try_$2 "$$1" || AC_MSG_ERROR([$5], [1])
    AC_MSG_RESULT([$$1])])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_CANONICAL_HOST
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([rec], [AS_HELP_STRING([--disable-rec], [build rep alone, as is done off Linux])], [],
    [AS_CASE([$host_os], [linux*], [enable_rec=yes], [enable_rec=no])])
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
AC_SEARCH_LIBS([pthread_create], [pthread])
AS_IF([test "$host_os" != mingw32], [AC_SEARCH_LIBS([iconv_open], [iconv])])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4.0])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([CUNIT], [cunit], [have_cunit=yes], [have_cunit=no])
PKG_CHECK_MODULES([SYMBOLS], [libelf liblzma], [have_symbols=yes], [have_symbols=no])
AS_IF([test "$have_symbols" = yes], [
    have_symbols=no
    # Debian gives libiberty's headers a folder, and Fedora does not.
    AC_CHECK_HEADERS([libiberty/demangle.h demangle.h], [have_symbols=yes; break], [],
                     [#define HAVE_DECL_BASENAME 1])])
AS_IF([test "$have_symbols" = yes], [
    AC_CHECK_LIB([iberty], [rust_demangle_callback], [SYMBOLS_LIBS="$SYMBOLS_LIBS -liberty"],
                 [have_symbols=no])])
AS_IF([test "$have_symbols" = yes],
      [AC_DEFINE([HAVE_SYMBOLS], [1], [Define if ELF symbols can be read.])])

AC_ARG_VAR([CLANG], [the compiler of rec's hooks: clang 14 or later])
AC_ARG_VAR([BPFTOOL], [the bpftool that embeds them])
AS_IF([test "$enable_rec" = yes], [
    AS_CASE([$host], [x86_64-*linux*], [BPF_ARCH=x86], [aarch64-*linux*], [BPF_ARCH=arm64],
            [AC_MSG_ERROR([rec needs Linux on x86-64 or arm64; or pass --disable-rec])])
    AC_SUBST([BPF_ARCH])
    AS_IF([test "$have_symbols" = no],
          [AC_MSG_ERROR([rec needs libelf, liblzma and libiberty; or pass --disable-rec])])
    PKG_CHECK_MODULES([LIBBPF], [libbpf >= 1.1], [],
                      [AC_MSG_ERROR([rec needs libbpf 1.1 or later; or pass --disable-rec])])
    PKG_CHECK_MODULES([UNWIND], [libunwind-generic], [],
                      [AC_MSG_ERROR([rec needs libunwind (not LLVM's); or pass --disable-rec])])

    # A clang can lack the BPF target. Ubuntu's bpftool is a script that fails unless the running
    # kernel's tools are installed, though those of any kernel will do. So both are tried out.
    cat >conftest.bpf.c <<END
_Static_assert(__clang_major__ >= 14, "too old");
__attribute__((section("raw_tp"))) int hook(void *context) { return 0; }
END
    SR_FIND_PROGRAM([CLANG], [clang], [$PATH],
        [$candidate -target bpf -mcpu=v3 -g -O2 -c conftest.bpf.c -o conftest.bpf.o],
        [rec needs clang 14 or later with the BPF target; or pass --disable-rec])
    kernel_tools=`printf :%s /usr/lib/linux-tools/*`
    SR_FIND_PROGRAM([BPFTOOL], [bpftool], [$PATH:/usr/sbin:/sbin$kernel_tools],
        [$candidate gen object conftest.linked.o conftest.bpf.o &&
         $candidate gen skeleton conftest.linked.o name probe | grep probe__create_skeleton],
        [rec needs a bpftool that runs (on Ubuntu: linux-tools-generic); or pass --disable-rec])
    rm -f conftest.*])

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
