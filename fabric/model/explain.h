/* `verbena run --explain`: messages for errors that a card reports as a number, or not at all. */
#ifndef FABRIC_MODEL_EXPLAIN_H
#define FABRIC_MODEL_EXPLAIN_H

#include <stdbool.h>

/* Whether --explain is on. Test it before formatting an expensive message. */
bool model_explaining(void);

/*
 * Write one line, "verbena: [HOST PROGRAM PID] TEXT", in a single write and keeping errno.
 * Start the text with the call or event: "ibv_modify_qp: QP 0x12 ...". It needs no fabric.
 */
void model_explain(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Explain, set errno to @error and return @error. The line ends with the error's name. */
int model_refuse(int error, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Write to standard error even without --explain. Use it when the fabric itself cannot work. */
void model_complain(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

#endif
