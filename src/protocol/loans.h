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

void vbi_loans_return_messages(struct vbi_loans *loans, struct vbi_borrower *borrower);
void vbi_loans_return_conns(struct vbi_borrower *borrower);

/*
 * Take back what the current borrower has. A single endpoint that is open stays lent, since the
 * next events are likely to name it again.
 */
static inline void vbi_loans_return(struct vbi_loans *loans)
{
    struct vbi_borrower *borrower = loans->current;
    if (!vbi_list_empty(&borrower->lent))
        vbi_loans_return_messages(loans, borrower);
    if (borrower->last_conn && (borrower->conn_count > 1 || !borrower->last_conn->fast.link))
        vbi_loans_return_conns(borrower);
}

/* Whether a thread other than the current borrower holds a message. */
bool vbi_loans_are_held_elsewhere(const struct vbi_loans *loans);

/* Whether the current borrower can be lent one more connection. With none, it always can. */
bool vbi_loans_grow(struct vbi_borrower *borrower);
static inline bool vbi_loans_make_room(struct vbi_loans *loans)
{
    struct vbi_borrower *borrower = loans->current;
    return VBI_LIKELY(borrower->conn_count < borrower->conn_room) || vbi_loans_grow(borrower);
}

/* Lend @conn to the current borrower, unless that would need more room. */
static inline bool vbi_loans_lend_conn(struct vbi_loans *loans, struct vbi_conn *conn)
{
    struct vbi_borrower *borrower = loans->current;
    if (VBI_LIKELY(borrower->last_conn == conn))
        return true;
    if (borrower->conn_count == borrower->conn_room)
        return false;
    conn->refs++;
    borrower->conns[borrower->conn_count++] = borrower->last_conn = conn;
    return true;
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
