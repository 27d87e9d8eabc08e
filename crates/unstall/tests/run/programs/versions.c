/* Starts a file that has no `#!`, and then itself, through each version of posix_spawn. */
#include "common.h"

typedef __typeof__(posix_spawn) spawn;

#ifdef __x86_64__
spawn old_spawn, old_spawnp;
__asm__(".symver old_spawn, posix_spawn@GLIBC_2.2.5\n.symver old_spawnp, posix_spawnp@GLIBC_2.2.5");
#endif

static void use(const char *name, spawn *call) {
    for (char **path = (char *[]){"./bare", "./versions", NULL}; *path; path++) {
        pid_t child;
        int error = call(&child, *path, NULL, NULL, (char *[]){*path, "child", NULL}, environ);
        printf("%s %s: %s\n", name, *path, error ? "refused" : status_of(child) ? "failed" : "ran");
    }
}

int main(int count, char **args) {
    setlinebuf(stdout);
    if (count > 1) return print_shim(), 0;
    int bare = open("bare", O_WRONLY | O_CREAT, 0700);
    CHECK(write(bare, "exit\n", 5) == 5 && close(bare) == 0);
    use("current spawn", posix_spawn);
    use("current spawnp", posix_spawnp);
#ifdef __x86_64__
    use("old spawn", old_spawn);
    use("old spawnp", old_spawnp);
#endif
    return 0;
}
