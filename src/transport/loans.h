/* Messages that the program holds in place: lent until the next poll, or kept until released. */
#ifndef VBI_LOANS_H
#define VBI_LOANS_H

#include "base/list.h"

struct vbi_op;

struct vbi_loans {
    struct vbi_list lent; /* vbi_msg: those that are in the tree come first */
    struct vbi_list kept;
    void *by_address; /* a tree of tsearch(3): the kept ones, and the lent ones of a long batch */
};

void vbi_loans_init(struct vbi_loans *loans);

/* End every loan, when the context closes. */
void vbi_loans_free(struct vbi_loans *loans);

/* Take back what the last batch lent. */
void vbi_loans_return(struct vbi_loans *loans);

int vbi_loan_keep(struct vbi_loans *loans, const void *data);
int vbi_loan_release(struct vbi_loans *loans, const void *data);

/* If @op's buffer lies in a lent or kept message, it holds that until it ends. */
int vbi_loans_extend(struct vbi_loans *loans, struct vbi_op *op);

#endif
