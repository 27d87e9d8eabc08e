/* Starts many children that share its memory, from several threads at once. Each child checks that
   it got the environment that was meant for it. */
#include "common.h"

enum { THREADS = 4, ROUNDS = 80, VARIABLES = 2000, EXIT_WITH_SHIM = 10, EXIT_WITHOUT_SHIM = 11 };

static pthread_barrier_t barrier;
static int with_shim, without_shim;

static long mapped_kib(void) {
    char text[64] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return atol(text) * (getpagesize() / KIB);
}

static void *start_children(void *number) {
    char entry[32], *list[VARIABLES + 1] = {NULL}, *args[] = {"./vfork", entry, NULL};
    snprintf(entry, sizeof entry, "THREAD=%ld", (long)number);
    for (int at = 0; at < VARIABLES; at++) list[at] = entry;
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < ROUNDS; round++) {
        pid_t child = vfork();
        if (child == 0) {
            /* The shim accepts this one, and the kernel does not. */
            if (execve("./unexecutable", args, list) == -1 && errno == EACCES) execve(args[0], args, list);
            _exit(1);
        }
        int code = WEXITSTATUS(status_of(child));
        CHECK(code == EXIT_WITH_SHIM || code == EXIT_WITHOUT_SHIM);
        __sync_fetch_and_add(code == EXIT_WITH_SHIM ? &with_shim : &without_shim, 1);
    }
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(int count, char **args) {
    if (count > 1) {
        for (int at = 0; at < VARIABLES; at++) CHECK(environ[at] && !strcmp(environ[at], args[1]));
        CHECK(!environ[VARIABLES]);
        return has_shim() ? EXIT_WITH_SHIM : EXIT_WITHOUT_SHIM;
    }
    pthread_t thread;
    CHECK(system("cp -f vfork unexecutable && chmod 600 unexecutable") == 0);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (long number = 0; number < THREADS; number++)
        CHECK(pthread_create(&thread, NULL, start_children, (void *)number) == 0);
    long before = mapped_kib();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    /* Room for one list a thread, with pages of any size. One a child would be 5 MiB. */
    printf("memory %s\n", mapped_kib() - before <= THREADS * 128 ? "steady" : "grew");
    if (with_shim) printf("%d with shim: yes\n", with_shim);
    if (without_shim) printf("%d with shim: no\n", without_shim);
    return 0;
}
