// Chooses a device for a program that asks for the best one, or for a context that has to move.
#ifndef TW_SCHEDULER_PLACEMENT_H
#define TW_SCHEDULER_PLACEMENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tw_candidate {
    bool is_allowed;
    uint32_t abilities; // bits of the caller's choosing
    uint64_t total_bytes, free_bytes;
    double speed; // in any unit that all candidates share
    double load;  // the weights of those who compete for it
} tw_candidate;

typedef struct tw_needs {
    uint32_t abilities; // a device that lacks some is a worse choice, but may still do
    uint64_t bytes;
    uint32_t weight;
} tw_needs;

// The allowed candidate with room on which the work should go fastest, or `count` when there is none.
size_t tw_choose_device(const tw_candidate *candidates, size_t count, const tw_needs *needs);

#endif
