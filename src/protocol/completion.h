/* From a send completion to the operations that waited for it. */
#pragma once

#include "protocol/work.h"

/* The handler for struct vbi_iface_events. */
void vbi_on_completed(void *worker, struct vbi_link *link, struct vbi_send_queue *queue);

/* Account for a work that has left its send queue, completed or not. */
void vbi_work_leave_rail(struct vbi_work *work);

/* Free @work. If it @has_succeeded, advance its operation; otherwise the caller must. */
void vbi_work_finish(struct vbi_work *work, bool has_succeeded);
