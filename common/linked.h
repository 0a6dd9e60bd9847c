// A loop over a TAILQ whose entries are named `link`. The body must not remove the item.
#ifndef TW_COMMON_LINKED_H
#define TW_COMMON_LINKED_H

#include <sys/queue.h>

#define tw_each_linked(type, item, list) \
    for (type *item = TAILQ_FIRST(list); item; item = TAILQ_NEXT(item, link))

#endif
