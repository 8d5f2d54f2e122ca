// Preloaded into Rioni, it simulates the disk under DISK_DIR. It keeps a journal of writes and
// syncs, from which disk.py works out what a power cut leaves. A fault is on while DISK_CONTROL
// has a file named after it: "full", "failing" or "stalled".
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

struct entry {
    char kind; // Write, Truncate, Sync, Failed sync or Unlink
    char name[31];
    int64_t offset, length;
};

static const char *directory;
static int control = -1, journal = -1;

// Each process has its own journal, since a kill may cut the last entry short.
__attribute__((constructor)) static void start(void) {
    struct timespec now;
    char name[64];
    directory = getenv("DISK_DIR");
    control = open(getenv("DISK_CONTROL"), O_DIRECTORY | O_CLOEXEC);
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(name, sizeof name, "%012ld%09ld.journal", (long)now.tv_sec, now.tv_nsec);
    journal = openat(control, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (!directory || journal < 0) abort();
}

static int is_on(const char *fault) { return faccessat(control, fault, F_OK, 0) == 0; }

// Shared memory is left out: SQLite rebuilds it, and never syncs it.
static int watches_path(const char *path, struct entry *entry) {
    size_t length = strlen(directory);
    if (strncmp(path, directory, length) || path[length] != '/' || strstr(path + length, "-shm")) return 0;
    strncpy(entry->name, path + length + 1, sizeof entry->name - 1);
    return 1;
}

static int watches(int fd, struct entry *entry) {
    char link[32], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && watches_path(path, entry);
}

static void note(struct entry *entry, const void *data) {
    struct iovec parts[] = {{entry, sizeof *entry}, {(void *)data, entry->length}};
    if (writev(journal, parts, 2) != (ssize_t)(sizeof *entry + entry->length)) abort();
}

ssize_t pwrite64(int fd, const void *data, size_t length, off64_t offset) {
    struct entry entry = {'W', "", offset, length};
    if (watches(fd, &entry)) {
        if (is_on("full")) return errno = ENOSPC, -1;
        note(&entry, data);
    }
    return syscall(SYS_pwrite64, fd, data, length, offset);
}

int ftruncate64(int fd, off64_t size) {
    struct entry entry = {'T', "", size, 0};
    if (watches(fd, &entry)) note(&entry, NULL);
    return syscall(SYS_ftruncate, fd, size);
}

int unlink(const char *path) {
    struct entry entry = {'U', "", 0, 0};
    if (watches_path(path, &entry)) note(&entry, NULL);
    return unlinkat(AT_FDCWD, path, 0);
}

int fsync(int fd) {
    struct entry entry = {'S', "", 0, 0};
    if (!watches(fd, &entry)) return syscall(SYS_fsync, fd);
    while (is_on("stalled")) usleep(1000);
    if (is_on("failing")) entry.kind = 'F';
    note(&entry, NULL);
    return entry.kind == 'F' ? (errno = EIO, -1) : 0;
}

ssize_t pwrite(int fd, const void *data, size_t length, off_t offset) { return pwrite64(fd, data, length, offset); }
int ftruncate(int fd, off_t size) { return ftruncate64(fd, size); }
int fdatasync(int fd) { return fsync(fd); }
