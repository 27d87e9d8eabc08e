/* `children WAY` starts a child in that way. Both print all that they can see of it. */
#include "common.h"

#include <dirent.h>

/* More than any processor passes in registers. */
#define ARGS "children", "child", "1", "", "it's", "4", "5", "6", "7", "8", "9", "10"

static char *args[] = {ARGS, NULL}, *own_list[] = {"ONLY=this", NULL};

/* Shows the shell's own arguments and state, and then a child's. */
static const char LINE[] = "echo \"$0 $# $-\" 'a  \\b' \"it's\"; tr '\\0' '|' </proc/$$/cmdline | "
                           "sed 's/|--|/|/'\n./children child\nexit 7 # '";

static void print_signals(void) {
    print_lines("/proc/thread-self/status", "SigBlk");
    print_lines("/proc/thread-self/status", "SigIgn");
}

static int by_text(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

static void describe(char **given) {
    size_t count = 0;
    print_shim();
    while (*given) printf("argument %s\n", *given++);
    while (environ[count]) count++;
    /* A shell passes its variables on in an order of its own. */
    qsort(environ, count, sizeof *environ, by_text);
    for (char **entry = environ; *entry; entry++) puts(*entry);
    print_signals();
    DIR *open_files = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(open_files));) printf("fd %s\n", entry->d_name);
}

/* Returns only if it fails, or if there is no such way. */
static int replace(const char *way, const char *name) {
    errno = 0;
    if (!strcmp(way, "execl")) return execl(name, ARGS, NULL);
    if (!strcmp(way, "execl-short")) return execl(name, "children", "child", NULL);
    if (!strcmp(way, "execlp")) return execlp(name, ARGS, NULL);
    if (!strcmp(way, "execle")) return execle(name, ARGS, NULL, own_list);
    if (!strcmp(way, "execle-short")) return execle(name, "children", "child", NULL, own_list);
    if (!strcmp(way, "fexecve")) return fexecve(open(name, O_RDONLY | O_CLOEXEC), args, own_list);
    if (!strcmp(way, "fexecve-path")) return fexecve(open(name, O_PATH), args, environ);
#if __GLIBC_PREREQ(2, 34)
    int folder = open(".", O_PATH);
    CHECK(chdir("/") == 0);
    if (!strcmp(way, "execveat")) return execveat(folder, name, args, own_list, 0);
    if (!strcmp(way, "execveat-empty"))
        return execveat(openat(folder, name, O_PATH), "", args, own_list, AT_EMPTY_PATH);
#else
    if (strstr(way, "execveat")) return replace("fexecve", name);
#endif
    return 0;
}

static void use_exec(const char *way) {
    CHECK(setenv("PATH", "/missing:.", 1) == 0);
    for (const char **name = (const char *[]){"missing", "children", NULL}; *name; name++) {
        pid_t child = fork();
        if (child == 0) {
            int result = replace(way, *name);
            printf("result %d, errno %d\n", result, errno);
            _exit(0);
        }
        printf("status %d\n", status_of(child));
    }
}

static void print_system(const char *line) {
    errno = 0;
    int status = system(line);
    printf("status %d, errno %d\n", status, errno);
}

static void use_system(void) {
    print_system(LINE);
    print_system(NULL);
    print_system("");
    print_system("kill -INT $PPID; kill -QUIT $PPID; kill -TERM $$");
    print_system("exec 2>&1; no-such-command");
    print_signals();
    signal(SIGCHLD, SIG_IGN);
    print_system("./children child");
}

static void use_popen(void) {
    FILE *to = popen("./children child; cat; exit 3", "w"), *from = popen(LINE, "re");
    char text[4 * KIB];
    size_t size;
    FILE *kept = tmpfile();
    CHECK(to && from && kept);
    while ((size = fread(text, 1, sizeof text, from))) fwrite(text, 1, size, kept);
    int flags[] = {fcntl(fileno(to), F_GETFD), fcntl(fileno(from), F_GETFD)};
    fputs("through the pipe\n", to);
    printf("status %d\n", pclose(to));
    printf("status %d, flags %d %d\n", pclose(from), flags[0], flags[1]);
    for (rewind(kept); (size = fread(text, 1, sizeof text, kept));) fwrite(text, 1, size, stdout);
    errno = 0;
    from = popen("true", "rw");
    printf("stream %p, errno %d\n", (void *)from, errno);
}

static void print_cleanup(void *unused) { puts("cleaned up"); }

static void *wait_in_system(void *unused) {
    pthread_cleanup_push(print_cleanup, NULL);
    /* Reads a pipe that nobody writes to. */
    system("./children child; echo >&8; read line <&9");
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_system(void) {
    int started[2], silent[2];
    char byte, **before = environ;
    pthread_t thread;
    void *result;
    CHECK(!pipe(started) && !pipe(silent) && dup2(started[1], 8) == 8 && dup2(silent[0], 9) == 9);
    CHECK(pthread_create(&thread, NULL, wait_in_system, NULL) == 0 && read(started[0], &byte, 1) == 1);
    printf("environment %s\n", environ == before && !getenv("LD_PRELOAD") ? "untouched" : "changed");
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    printf("cancelled %d, children left %d\n", result == PTHREAD_CANCELED, wait(NULL) != -1);
    print_signals();
}

/* Each of these would show that a shell was started twice, or another one. */
static void use_unusual_shells(void) {
    static char longest[128 * KIB];
    char *path = strdup(getenv("PATH"));
    CHECK(dup2(1, 2) == 2);
    print_system(memset(memset(longest, '\'', sizeof longest - 1), '#', 1));
    print_system("-v");
    CHECK(!setenv("SHELLOPTS", "xtrace", 1));
    print_system("true");
    CHECK(!unsetenv("SHELLOPTS") && !setenv("LC_ALL", "missing", 1));
    print_system("true");
    CHECK(!unsetenv("LC_ALL") && !symlink("/bin/false", "sh") && !setenv("PATH", ".", 1));
    print_system("echo the real shell");
    CHECK(!unlink("sh"));
    print_system("echo no shell on the path");
    CHECK(!setenv("PATH", path, 1) && !mkdir("gone", 0700) && !chdir("gone") && !rmdir("../gone"));
    print_system("true");
}

int main(int count, char **given) {
    const char *way = given[1];
    sigset_t blocked;
    setlinebuf(stdout);
    if (!strcmp(way, "child")) return describe(given), 5;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGHUP, SIG_IGN);
    if (!strcmp(way, "system")) use_system();
    else if (!strcmp(way, "popen")) use_popen();
    else if (!strcmp(way, "cancel")) cancel_system();
    else if (!strcmp(way, "unusual")) use_unusual_shells();
    else use_exec(way);
    return 0;
}
