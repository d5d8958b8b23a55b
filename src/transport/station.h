/* What one context has on one card, made when a link first needs it. Hold the set-up lock. */
#ifndef VBI_STATION_H
#define VBI_STATION_H

#include "transport/engine.h"

struct vbi_station {
    struct vbi_engine *engine;
    struct vbi_device *device;
    struct ibv_comp_channel *channel;
    struct vbi_cq *send_cq;    /* the first */
    struct vbi_region scratch; /* a page of no meaning, which peers read to confirm delivery */
    struct vbi_rq *shared[2][VBI_QUEUES_MAX]; /* for RC and for XRC */
    struct ibv_xrcd *xrcd;
    struct vbi_list xrc_senders; /* vbi_sq */
    atomic_uint poll_failures;

    /* The data path's own, which need no lock. */
    struct vbi_list spare_windows; /* vbi_mw */
    bool refuses_binds;            /* a bind has failed, so no more are tried */
};

int vbi_station_get(struct vbi_engine *engine, struct vbi_device *device,
                    struct vbi_station **station);
void vbi_station_close(struct vbi_station *station);

/* Add a completion queue to @set. It lasts as long as the engine, and wakes it. */
int vbi_station_add_cq(struct vbi_station *station, struct vbi_cq_set *set, uint32_t entries,
                       void (*complete)(struct vbi_engine *, const struct ibv_wc *, int),
                       struct vbi_cq **cq);

/* A completion queue with room for one more send queue. */
int vbi_station_find_send_cq(struct vbi_station *station, struct vbi_cq **cq);

/* Promise @entries of a receive completion queue that also has room for the shared queues. */
int vbi_station_reserve_cq(struct vbi_station *station, uint32_t entries, struct vbi_cq **cq);

/* The context's queues as this card can serve them to one more peer. */
void vbi_station_queues(const struct vbi_station *station, bool xrc, struct vbi_queues *queues);

/* Create those of them that are shared, unless they exist. */
int vbi_station_fill(struct vbi_station *station, bool xrc);

#endif
