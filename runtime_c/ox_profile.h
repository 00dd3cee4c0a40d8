/* Timing of each kernel. Only a build that profiles includes this. */
#ifndef OX_PROFILE_H
#define OX_PROFILE_H

#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 199309L
#endif
#include <time.h>

static inline double ox_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#define OX_TIME(slot, call)                                                \
    do {                                                                   \
        const double start = ox_now();                                     \
        OX_TRY(call);                                                      \
        if (context->profile) context->profile[slot] += ox_now() - start;  \
    } while (0)

#endif
