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
    // The two wake-ups of a wait cost about 100 us, which is 2% of any wait that outlasts the longer spin.
    bool scarce = cpu_device || tw_processors() < 4;
    return (tw_spin){.budget = scarce ? 50 * TW_MICROSECOND : 5 * TW_MILLISECOND, .yields = scarce};
}

bool tw_spin_on(tw_spin *spin)
{
    uint64_t now = tw_now();
    if (!spin->deadline)
        spin->deadline = now + spin->budget;
    if (now >= spin->deadline)
        return false;
    if (spin->yields)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return true;
}
