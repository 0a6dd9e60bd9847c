#include "server/offers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/pool.h"

enum {
    MAX_TENANT_OFFERS = 4096
};

typedef struct tw_kept_offer {
    TAILQ_ENTRY(tw_kept_offer) link;
    tw_offer name;
    int descriptor;
    uint64_t bytes;
} kept_offer;

static kept_offer *find(const tw_worker *worker, const tw_offer *name)
{
    tw_each_linked (kept_offer, offer, &worker->offers) {
        if (!memcmp(&offer->name, name, sizeof *name))
            return offer;
    }
    return NULL;
}

static void drop(tw_worker *worker, kept_offer *offer)
{
    if (!offer)
        return;
    TAILQ_REMOVE(&worker->offers, offer, link);
    worker->tenant->offers--;
    worker->host->offer_count--;
    close(offer->descriptor);
    free(offer);
}

void tw_offers_drop(tw_worker *worker)
{
    for (kept_offer *offer = TAILQ_FIRST(&worker->offers), *next; offer; offer = next) {
        next = TAILQ_NEXT(offer, link);
        drop(worker, offer);
    }
}

// Half of the supervisor's descriptors stay free for connections.
static bool keep(tw_worker *worker, const tw_note *note, int *descriptor, tw_error *error)
{
    struct rlimit files;
    if (worker->tenant->offers >= MAX_TENANT_OFFERS)
        return tw_fail(error, TW_OUT_OF_MEMORY, "a tenant can share no more than %d pieces of memory",
                       MAX_TENANT_OFFERS);
    bool has_room = *descriptor >= 0 && !getrlimit(RLIMIT_NOFILE, &files) &&
                    worker->host->offer_count < files.rlim_cur / 2;
    kept_offer *offer = has_room ? malloc(sizeof *offer) : NULL;
    if (!offer)
        return tw_fail(error, TW_OUT_OF_MEMORY, "the daemon has too many open files to share more memory");
    *offer = (kept_offer){.name = note->name, .descriptor = *descriptor, .bytes = note->number};
    *descriptor = -1;
    TAILQ_INSERT_HEAD(&worker->offers, offer, link);
    worker->tenant->offers++;
    worker->host->offer_count++;
    return true;
}

static const kept_offer *find_among_peers(const tw_worker *worker, const tw_offer *name)
{
    const kept_offer *offer = NULL;
    tw_each_linked (tw_worker, peer, &worker->host->workers) {
        if (!offer && peer->tenant == worker->tenant && peer->device == worker->device)
            offer = find(peer, name);
    }
    return offer;
}

void tw_offers_hear(tw_worker *worker, const tw_note *note, int *descriptor)
{
    tw_note answer = {.kind = TW_NOTE_ANSWER};
    const kept_offer *found = NULL;
    if (note->kind == TW_NOTE_WITHDRAW)
        drop(worker, find(worker, &note->name));
    else if (note->kind == TW_NOTE_OFFER)
        (void)keep(worker, note, descriptor, &answer.error);
    else if ((found = find_among_peers(worker, &note->name)))
        answer.number = found->bytes;
    else
        tw_error_set(&answer.error, TW_INVALID_VALUE,
                     "no context of this tenant on this device shares that memory");
    tw_worker_send(worker, &answer, found ? &found->descriptor : NULL, found != NULL);
}
