/*
 * What the program holds in place. A poll lends its messages, and the endpoints that its events
 * name, to its thread until that polls again. A kept message is held until it is released.
 */
#pragma once

#include "protocol/conn.h"

/* End every loan, when the context closes. */
void vbi_loans_free(struct vbi_loans *loans);

/* Make this thread the current borrower, and take back what threads that have exited held. */
int vbi_loans_switch(struct vbi_loans *loans);
static inline int vbi_loans_choose_borrower(struct vbi_loans *loans)
{
    return VBI_LIKELY(loans->only_thread == vbi_self) ? 0 : vbi_loans_switch(loans);
}

/* Take back what the current borrower has. */
void vbi_loans_return(struct vbi_loans *loans);

/* Whether a thread other than the current borrower holds a message. */
bool vbi_loans_are_held_elsewhere(const struct vbi_loans *loans);

/* Whether the current borrower can be lent one more connection. With none, it always can. */
bool vbi_loans_grow(struct vbi_borrower *borrower);
static inline bool vbi_loans_make_room(struct vbi_loans *loans)
{
    struct vbi_borrower *borrower = loans->current;
    return VBI_LIKELY(borrower->conn_count < borrower->conn_room) || vbi_loans_grow(borrower);
}

/* After vbi_loans_make_room(). It takes over one reference to @conn. */
static inline void vbi_loans_lend_conn(struct vbi_loans *loans, struct vbi_conn *conn)
{
    loans->current->conns[loans->current->conn_count++] = loans->current->last_conn = conn;
}

/* Whether the program holds no message in place, so that no buffer can lie in one. */
static inline bool vbi_loans_are_none(const struct vbi_loans *loans)
{
    return vbi_list_empty(&loans->current->lent) && vbi_list_empty(&loans->kept) &&
           !loans->is_shared;
}

int vbi_loan_keep(struct vbi_loans *loans, const void *data);
int vbi_loan_release(struct vbi_loans *loans, const void *data);

/* If @op's buffer lies in a lent or kept message, it holds that until it ends. */
int vbi_loans_extend(struct vbi_loans *loans, struct vbi_op *op);
