// Carries IP packets between the TUN devices of two network namespaces, as a long link does.
// Each direction has a bottleneck with a drop-tail queue, then random loss, then the delay.
// It prints "ready", runs until its input ends, and prints each direction's counts as JSON.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define MTU 1500
#define SECOND_NS 1000000000L
// Packets are moved in bursts this far apart, since a wake-up costs more than a packet.
#define TICK_NS 400000L
// Keeps a flood in one direction from holding up the packets that are due.
#define MAX_BURST 512

struct packet {
    struct packet *next;
    int64_t due_ns;
    size_t size;
    unsigned char bytes[];
};

struct direction {
    int from, to;
    struct packet *first, *last;
    // When the bottleneck will have sent all that is in its queue.
    int64_t idle_ns;
    unsigned short random[3];
    long passed, lost, dropped, udp;
};

static int64_t round_trip_ns;
static double loss, ns_per_byte;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static int attach(const char *namespace, const char *device) {
    int space = open(namespace, O_RDONLY);
    if (space < 0 || setns(space, CLONE_NEWNET)) err(1, "%s", namespace);
    close(space);
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", device);
    int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (tun < 0 || ioctl(tun, TUNSETIFF, &request)) err(1, "%s in %s", device, namespace);
    return tun;
}

static void admit(struct direction *way, const unsigned char *bytes, size_t size, int64_t now) {
    if (way->idle_ns < now) way->idle_ns = now;
    // A queue of one bandwidth-delay product takes one round trip to drain.
    if (way->idle_ns - now > round_trip_ns) {
        way->dropped++;
        return;
    }
    way->idle_ns += size * ns_per_byte;
    if (erand48(way->random) < loss) {
        way->lost++;
        return;
    }
    way->passed++;
    way->udp += size >= sizeof(struct iphdr) && bytes[0] >> 4 == IPVERSION &&
                bytes[offsetof(struct iphdr, protocol)] == IPPROTO_UDP;
    struct packet *packet = malloc(sizeof *packet + size);
    if (!packet) err(1, "malloc");
    *packet = (struct packet){.due_ns = way->idle_ns + round_trip_ns / 2, .size = size};
    memcpy(packet->bytes, bytes, size);
    *(way->first ? &way->last->next : &way->first) = packet;
    way->last = packet;
}

// Returns whether more packets may be waiting.
static int take(struct direction *way) {
    unsigned char bytes[MTU];
    for (int taken = 0; taken < MAX_BURST; taken++) {
        ssize_t size = read(way->from, bytes, sizeof bytes);
        if (size < 0 && errno == EAGAIN) return 0;
        if (size < 0) err(1, "read");
        admit(way, bytes, size, now_ns());
    }
    return 1;
}

static void deliver(struct direction *way) {
    int64_t now = now_ns();
    while (way->first && way->first->due_ns <= now) {
        struct packet *packet = way->first;
        if (write(way->to, packet->bytes, packet->size) < 0) err(1, "write");
        way->first = packet->next;
        free(packet);
    }
}

static void carry(struct direction ways[2]) {
    struct pollfd inputs[] = {
        {.fd = ways[0].from, .events = POLLIN},
        {.fd = ways[1].from, .events = POLLIN},
        {.fd = STDIN_FILENO, .events = POLLIN},
    };
    while (!inputs[2].revents) {
        int64_t now = now_ns(), wait_ns = SECOND_NS - 1;
        for (int n = 0; n < 2; n++)
            if (ways[n].first && ways[n].first->due_ns - now < wait_ns)
                wait_ns = ways[n].first->due_ns - now;
        struct timespec wait = {.tv_nsec = wait_ns > 0 ? wait_ns : 0};
        if (ppoll(inputs, 3, &wait, NULL) < 0) err(1, "ppoll");
        int is_behind = 0;
        for (int n = 0; n < 2; n++) {
            if (inputs[n].revents) is_behind |= take(&ways[n]);
            deliver(&ways[n]);
        }
        if (!is_behind) nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
    }
}

int main(int count, char **arguments) {
    if (count != 8) errx(2, "usage: NAMESPACE NAMESPACE DEVICE ROUND_TRIP_S LOSS MBIT SEED");
    int one = attach(arguments[1], arguments[3]), other = attach(arguments[2], arguments[3]);
    round_trip_ns = atof(arguments[4]) * SECOND_NS;
    loss = atof(arguments[5]);
    ns_per_byte = 8000 / atof(arguments[6]);
    unsigned seed = strtoul(arguments[7], NULL, 10);
    struct direction ways[] = {
        {.from = one, .to = other, .random = {1, seed, seed >> 16}},
        {.from = other, .to = one, .random = {2, seed, seed >> 16}},
    };
    puts("ready");
    fflush(stdout);
    carry(ways);
    for (int n = 0; n < 2; n++)
        printf("{\"passed\":%ld,\"lost\":%ld,\"dropped\":%ld,\"udp\":%ld}\n", ways[n].passed,
               ways[n].lost, ways[n].dropped, ways[n].udp);
    return 0;
}
