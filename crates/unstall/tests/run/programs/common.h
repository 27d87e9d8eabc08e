/* What the test programs share. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB 1024

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #condition), _exit(99)))

/* Prints the lines of a file that contain `part`. */
static inline void print_lines(const char *path, const char *part) {
    char line[512];
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strstr(line, part)) fputs(line, stdout);
    fclose(file);
}

static inline int has_shim(void) {
    char line[512];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) found |= strstr(line, "unstall-shim") != NULL;
    fclose(maps);
    return found;
}

static inline void print_shim(void) { printf("shim: %s\n", has_shim() ? "yes" : "no"); }

static inline int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}
