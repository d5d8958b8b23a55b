/*
 * The progress thread, which drives the data path while the program makes no call.
 *
 * The program's calls do not report to it, since that would cost each of them a system call.
 * Instead it looks at intervals whether they have polled, often while async work is open and seldom
 * otherwise. If they have not, it takes the lock, does all that can be done, and rests on the
 * worker's descriptor with no timer. The program's next call sets it looking again.
 */
#pragma once

#include "protocol/worker.h"

int vbi_background_start(struct vbi_worker *worker);

/* Without the lock. */
void vbi_background_stop(struct vbi_worker *worker);

/* From any thread: have the progress thread take the lock, and call the `inspected` hook. */
void vbi_background_inspect(struct vbi_worker *worker);
