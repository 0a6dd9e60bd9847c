#include "proto/spin.h"

#include <sched.h>

#include "common/clock.h"

unsigned tw_processors(void)
{
    cpu_set_t set;
    // The call fails only on a machine with more processors than the set can hold.
    return sched_getaffinity(0, sizeof set, &set) ? CPU_SETSIZE : (unsigned)CPU_COUNT(&set);
}

tw_spin tw_spin_for(bool cpu_device)
{
    // What we wait for may need this very processor.
    if (cpu_device || tw_processors() < 4)
        return (tw_spin){.budget = 50 * TW_MICROSECOND};
    // The two wake-ups of a wait cost about 100 us, which is 2% of any wait that outlasts this spin.
    return (tw_spin){.budget = 5 * TW_MILLISECOND, .selfish = 200 * TW_MICROSECOND};
}

bool tw_spin_on(tw_spin *spin)
{
    uint64_t now = tw_now();
    if (!spin->start)
        spin->start = now;
    if (now - spin->start >= spin->budget)
        return false;
    if (now - spin->start >= spin->selfish)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return true;
}
