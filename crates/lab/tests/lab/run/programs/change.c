/* Changes files in the folder $PLACE in one way, and syncs nothing. Usage: change WAY
 *
 * Each way starts from `old`, which holds SIZE bytes of 'o', and leaves SIZE bytes of one letter in
 * one file. `churn` instead writes and deletes a larger file again and again. It makes raw system
 * calls, as Go does, so that no shim sees them. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 256 << 10, ALIGNMENT = 4096, MIB = 1 << 20, CHURNS = 20 };

static _Alignas(ALIGNMENT) char data[SIZE];

static long must(long result, const char *what) {
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static int open_file(const char *name, int flags) {
    return (int)must(open(name, flags, 0644), name);
}

static void churn(long size, const char *remover) {
    for (int round = 0; round < CHURNS; round++) {
        int fd = open_file("churned", O_WRONLY | O_CREAT);
        for (long done = 0; done < size;) {
            done += must(syscall(SYS_write, fd, data, SIZE), "write");
            /* Slow enough at first to be found, and then at full speed. */
            if (round % 2 == 0 && done % MIB == 0) usleep(1000);
        }
        syscall(SYS_close, fd);
        if (remover) must(-abs(system(remover)), remover);
        else must(syscall(SYS_unlinkat, AT_FDCWD, "churned", 0), "unlink");
    }
}

int main(int count, char **words) {
    const char *way = count > 1 ? words[1] : "", *place = getenv("PLACE");
    must(place ? chdir(place) : -1, "PLACE");
    memset(data, 'n', SIZE);
    int create = O_WRONLY | O_CREAT;

    if (!strcmp(way, "write")) {
        must(write(open_file("new", create), data, SIZE), way);
    } else if (!strcmp(way, "direct")) {
        must(write(open_file("new", create | O_DIRECT), data, SIZE), way);
    } else if (!strcmp(way, "rewrite")) {
        must(write(open_file("old", O_WRONLY), data, SIZE), way);
    } else if (!strcmp(way, "stdio")) {
        FILE *stream = fopen("old", "r+");
        must(stream && fwrite(data, SIZE, 1, stream) == 1 ? 0 : -1, way);
    } else if (!strcmp(way, "mmap")) {
        char *map = mmap(NULL, SIZE, PROT_WRITE, MAP_SHARED, open_file("old", O_RDWR), 0);
        must(map == MAP_FAILED ? -1 : 0, way);
        memcpy(map, data, SIZE);
    } else if (!strcmp(way, "reflink")) {
        must(ioctl(open_file("new", create), FICLONE, open_file("old", O_RDONLY)), way);
    } else if (!strcmp(way, "sendfile")) {
        int to = open_file("new", create), from = open_file("old", O_RDONLY);
        while (must(sendfile(to, from, NULL, SIZE), way) > 0) {}
    } else if (!strcmp(way, "fallocate")) {
        must(fallocate(open_file("new", create), 0, 0, SIZE), way);
    } else if (!strcmp(way, "rename")) {
        must(rename("old", "new"), way);
    } else if (!strcmp(way, "churn") && count > 2) {
        churn(atol(words[2]) * MIB, count > 3 ? words[3] : NULL);
    } else {
        return 2;
    }
    return 0;
}
