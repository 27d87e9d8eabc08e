/* `calls print`, `calls transfer` and `calls syncfs` make those calls, and print what came of them. */
#include "common.h"

#include <sys/resource.h>

enum { SIZE = 3000 * KIB };

static char data[SIZE];

/* Prints the result of a call, and the `errno` that it leaves. */
#define SHOW(call) \
    do { \
        errno = EDOM; \
        long result = (call); \
        int error = errno; \
        printf("%s: %ld, errno %d\n", #call, result, error); \
    } while (0)

static void print_sum(const char *name) {
    FILE *file = fopen(name, "r");
    unsigned long sum = 0;
    CHECK(file);
    for (int byte; (byte = getc(file)) != EOF;) sum = sum * 31 + byte;
    printf("%s: %ld bytes, sum %lu\n", name, ftell(file), sum);
    fclose(file);
}

/* More arguments of each kind than there are registers for. */
#define MANY(n) \
    "%d %d %d %d %d %d %s %g %g %g %g %g %g %g %g %g %Lg %m\n", n, 2, 3, 4, 5, 6, "seven", n + .5, \
        2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5, 10.5L

static void print(void) {
    char small[8];
    FILE *file = fopen("text", "w"), *memory = fmemopen(small, sizeof small, "w");
    CHECK(file && memory);
    for (int n = 0; n < 4000; n++) {
        errno = ENOENT;
        fprintf(file, MANY(n));
        if (n % 100 == 0) printf(MANY(n));
    }
    SHOW(fwrite(data, 3, KIB, file));
    SHOW(fputs("text", file));
    SHOW(putc('c', file));
    SHOW(fputs("text", memory));
    SHOW(fputs("text", stdin));
    SHOW(fclose(file));
    print_sum("text");
}

static void transfer(void) {
    int in = open("in", O_RDWR | O_CREAT | O_TRUNC, 0600);
    int out = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    off_t from = 5, to = 7;
    for (int at = 0; at < SIZE; at++) data[at] = at % 251;
    CHECK(write(in, data, SIZE) == SIZE && lseek(in, 0, SEEK_SET) == 0);
    SHOW(sendfile(out, in, NULL, SIZE - 3));
    SHOW(sendfile(out, in, NULL, 1 << 30));
    SHOW(sendfile(out, in, NULL, 1 << 30));
    SHOW(sendfile(out, in, &from, 1 << 30));
    SHOW(sendfile(out, in, (off_t *)8, 1 << 30));
    SHOW(sendfile(in, out, NULL, 1 << 30));
    SHOW(from);
    from = 1;
    SHOW(copy_file_range(in, &from, out, &to, 1 << 30, 0));
    SHOW(from + to);
    from = 0, to = 1024 * KIB;
    SHOW(copy_file_range(in, &from, in, &to, 2048 * KIB, 0));
    SHOW(lseek(in, 0, SEEK_CUR) + lseek(out, 0, SEEK_CUR));
    print_sum("out");
    struct rlimit limit = {1024 * KIB, 1024 * KIB};
    from = to = 0;
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    SHOW(copy_file_range(in, &from, out, &to, 1 << 30, 0));
}

static void sync_twice(void) {
    int folder = open(".", O_RDONLY);
    SHOW(syncfs(folder));
    SHOW(syncfs(folder));
}

int main(int count, char **args) {
    if (!strcmp(args[1], "print")) print();
    if (!strcmp(args[1], "transfer")) transfer();
    if (!strcmp(args[1], "syncfs")) sync_twice();
    return 0;
}
