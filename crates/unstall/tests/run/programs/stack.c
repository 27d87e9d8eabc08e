/* `stack depths` prints how much stack each call takes.
   `stack handler KIB` and `stack clone KIB` start a child from a stack of that size. */
#include "common.h"

#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>

enum { PAINT = 0xa5, LARGE_STACK = 128 * KIB };

ssize_t __read_chk(int, void *, size_t, size_t);
ssize_t __write(int, const void *, size_t);
ssize_t __pwrite64(int, const void *, size_t, off_t);
int __printf_chk(int, const char *, ...);
int __fprintf_chk(FILE *, int, const char *, ...);
int __vfprintf_chk(FILE *, int, const char *, va_list);

static va_list nothing;
static char data[1024 * KIB];
static struct iovec part = {data, sizeof data};
static char *child[] = {"./stack", "child", NULL}, *quiet[] = {"true", NULL};
static int in, out, ends[2], program, in_memory;
static FILE *reader, *writer;
static pid_t spawned;

#if __GLIBC_PREREQ(2, 34)
#define NEWER_CALLS(X) X(execveat, AT_FDCWD, "script", quiet, environ, 0)
#else
#define NEWER_CALLS(X)
#endif

/* The files are large, so that the shim takes its longest way. */
#define CALLS(X) \
    X(write, out, data, sizeof data) \
    X(__write, out, data, sizeof data) \
    X(writev, out, &part, 1) \
    X(pwrite, out, data, sizeof data, 0) \
    X(pwrite64, out, data, sizeof data, 0) \
    X(__pwrite64, out, data, sizeof data, 0) \
    X(pwritev, out, &part, 1, 0) \
    X(pwritev64, out, &part, 1, 0) \
    X(pwritev2, out, &part, 1, 0, 0) \
    X(pwritev64v2, out, &part, 1, 0, 0) \
    X(copy_file_range, in, NULL, out, NULL, KIB, 0) \
    X(splice, in, NULL, ends[1], NULL, KIB, 0) \
    X(sendfile, out, in, NULL, KIB) \
    X(sendfile64, out, in, NULL, KIB) \
    X(read, in, data, KIB) \
    X(__read_chk, in, data, KIB, sizeof data) \
    X(pread, in, data, KIB, 0) \
    X(pread64, in, data, KIB, 0) \
    X(fread, data, 1, KIB, reader) \
    X(fread_unlocked, data, 1, KIB, reader) \
    X(fwrite, data, 1, KIB, writer) \
    X(fwrite_unlocked, data, 1, KIB, writer) \
    X(fputs, "text", writer) \
    X(fputs_unlocked, "text", writer) \
    X(puts, "puts 0") \
    X(fputc, 'c', writer) \
    X(putc, 'c', writer) \
    X(__overflow, writer, 'c') \
    X(printf, "%.0d", 0) \
    X(__printf_chk, 1, "%.0d", 0) \
    X(fprintf, writer, "%d", 1) \
    X(__fprintf_chk, writer, 1, "%d", 1) \
    X(putchar, ' ') \
    X(vprintf, "", nothing) \
    X(vfprintf, writer, "text", nothing) \
    X(__vfprintf_chk, writer, 1, "text", nothing) \
    X(fsync, out) \
    X(fdatasync, out) \
    X(syncfs, in_memory) \
    X(close, out) \
    X(dup2, in, out) \
    X(fclose, writer) \
    X(unlink, "out") \
    X(remove, "out") \
    X(unlinkat, AT_FDCWD, "out", 0) \
    X(rename, "out", "replaced") \
    X(renameat, AT_FDCWD, "out", AT_FDCWD, "replaced") \
    X(renameat2, AT_FDCWD, "out", AT_FDCWD, "replaced", 0) \
    X(mount, NULL, "missing", NULL, MS_REMOUNT, NULL) \
    X(umount, "missing") \
    X(umount2, "missing", 0) \
    X(prctl, PR_GET_DUMPABLE) \
    X(execve, "script", quiet, environ) \
    X(execv, "script", quiet) \
    X(execvp, "true", quiet) \
    X(execvpe, "true", quiet, environ) \
    X(execl, "script", "true", NULL) \
    X(execlp, "true", "true", NULL) \
    X(execle, "script", "true", NULL, environ) \
    X(fexecve, program, quiet, environ) \
    NEWER_CALLS(X) \
    X(posix_spawn, &spawned, "script", NULL, NULL, quiet, environ) \
    X(posix_spawnp, &spawned, "true", NULL, NULL, quiet, environ) \
    X(system, "true") \
    X(popen, "true", "r") \
    X(fcntl, out, F_SETLEASE, F_UNLCK) \
    X(fcntl64, out, F_SETLEASE, F_UNLCK)

#define DEFINE(name, ...) \
    static int call_##name(void *unused) { return name(__VA_ARGS__), 0; }
CALLS(DEFINE)

/* Memory above a guard page. */
static char *new_stack(size_t size) {
    size_t page = getpagesize();
    char *low = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(low != MAP_FAILED && mprotect(low, page, PROT_NONE) == 0);
    return memset(low + page, PAINT, size);
}

static int status_on(char *stack, size_t size, int (*call)(void *)) {
    return status_of(clone(call, stack + size, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
}

static int filled(const char *name, size_t size) {
    int fd = open(name, O_WRONLY | O_CREAT, 0600);
    /* The shim counts a write when it sees the next. */
    CHECK(write(fd, data, size) == size && write(fd, data, size) == size);
    return fd;
}

static void print_depth(const char *name, int (*call)(void *)) {
    unsigned char *stack = (unsigned char *)new_stack(LARGE_STACK);
    size_t unused = 0;
    out = filled("out", sizeof data);
    CHECK((in = open("in", O_RDONLY)) >= 0 && (reader = fopen("in", "r")));
    CHECK((writer = fopen("stream", "w")) && fputs("buffered", writer) >= 0);
    CHECK(status_on((char *)stack, LARGE_STACK, call) == 0);
    while (stack[unused] == PAINT) unused++;
    printf("%s %zu\n", name, LARGE_STACK - unused);
    close(out);
}

static void print_depths(void) {
    FILE *script = fopen("script", "w");
    CHECK(script && fputs("#!/bin/sh\n", script) >= 0 && !fclose(script) && !chmod("script", 0700));
    close(filled("in", sizeof data));
    close(filled("replaced", sizeof data));
    CHECK(pipe(ends) == 0 && (program = open("/bin/true", O_RDONLY)) >= 0);
    CHECK((in_memory = memfd_create("empty", 0)) >= 0);
#define MEASURE(name, ...) print_depth(#name, call_##name);
    CALLS(MEASURE)
}

static int start_child(void *unused) { return execv(child[0], child); }

static void handle(int signal) { start_child(NULL); }

static int status_from_handler(size_t size) {
    pid_t forked = fork();
    if (forked == 0) {
        stack_t stack = {.ss_sp = new_stack(size), .ss_size = size};
        struct sigaction action = {.sa_handler = handle, .sa_flags = SA_ONSTACK};
        CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
        raise(SIGUSR1);
        _exit(1);
    }
    return status_of(forked);
}

int main(int count, char **args) {
    size_t size = count > 2 ? atoi(args[2]) * KIB : 0;
    setlinebuf(stdout);
    if (!strcmp(args[1], "child")) print_shim();
    if (!strcmp(args[1], "depths")) print_depths();
    if (!strcmp(args[1], "handler")) printf("status %d\n", status_from_handler(size));
    if (!strcmp(args[1], "clone")) printf("status %d\n", status_on(new_stack(size), size, start_child));
    return 0;
}
