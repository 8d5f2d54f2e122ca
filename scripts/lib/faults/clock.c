// Preloaded into Rioni, it shifts the time of day by CLOCK_SKEW_S seconds.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

static long skew_s;
static int (*real_pthread_wait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
static int (*real_c11_wait)(cnd_t *, mtx_t *, const struct timespec *);

__attribute__((constructor)) static void start(void) {
    skew_s = atol(getenv("CLOCK_SKEW_S"));
    real_pthread_wait = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
    real_c11_wait = dlsym(RTLD_NEXT, "cnd_timedwait");
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += skew_s;
    return result;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone) {
    int result = syscall(SYS_gettimeofday, time, zone);
    time->tv_sec += skew_s;
    return result;
}

int timespec_get(struct timespec *time, int base) { return clock_gettime(CLOCK_REALTIME, time) ? 0 : base; }

// The kernel's clock is right, so a deadline that was taken from the wrong one is put back.
int pthread_cond_timedwait(pthread_cond_t *restrict cond, pthread_mutex_t *restrict mutex, const struct timespec *restrict until) {
    return real_pthread_wait(cond, mutex, &(struct timespec){until->tv_sec - skew_s, until->tv_nsec});
}

int cnd_timedwait(cnd_t *restrict cond, mtx_t *restrict mutex, const struct timespec *restrict until) {
    return real_c11_wait(cond, mutex, &(struct timespec){until->tv_sec - skew_s, until->tv_nsec});
}
