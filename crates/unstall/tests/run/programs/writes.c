/* `writes CALL` writes a file with that call, and prints what came of it. */
#include "common.h"

ssize_t __write(int, const void *, size_t);
ssize_t __pwrite64(int, const void *, size_t, off_t);

static char data[100 * KIB] = "start";

static ssize_t write_with(const char *call, int fd) {
    struct iovec part = {data, sizeof data};
    if (!strcmp(call, "pwritev2")) return pwritev2(fd, &part, 1, 0, RWF_APPEND);
    if (!strcmp(call, "pwritev64v2")) return pwritev64v2(fd, &part, 1, 0, RWF_APPEND);
    if (!strcmp(call, "__write")) return __write(fd, data, sizeof data);
    if (!strcmp(call, "__pwrite64")) return __pwrite64(fd, data, sizeof data, 7);
    abort();
}

int main(int count, char **args) {
    int fd = open("file", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (int round = 0; round < 3; round++) {
        errno = 0;
        ssize_t result = write_with(args[1], round < 2 ? fd : -1);
        printf("result %zd, errno %d\n", result, errno);
    }
    printf("size %ld\n", (long)lseek(fd, 0, SEEK_END));
    return close(fd);
}
