/* From a send completion to the operations that waited for it. */
#pragma once

#include "protocol/work.h"

/* The event of struct vbi_iface_events. */
void vbi_on_completed(void *worker, struct vbi_link *link, struct vbi_send_queue *queue);

/* It has left its send queue, completed or not. */
void vbi_work_leave_rail(struct vbi_work *work);

/* It is over. Unless it @has_succeeded, its operation is left for the caller to move on. */
void vbi_work_finish(struct vbi_work *work, bool has_succeeded);
