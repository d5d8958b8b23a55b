/* The fabric's own threads, which last as long as the process. */
#ifndef FABRIC_MODEL_THREAD_H
#define FABRIC_MODEL_THREAD_H

/* Start one, with every signal blocked. Cancellation must be off. Returns 0 or an errno value. */
int model_start_thread(void *(*run)(void *), void *argument, const char *name);

#endif
