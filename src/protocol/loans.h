/* Messages that the program holds in place: lent until the next poll, or kept until released. */
#pragma once

#include "protocol/op.h"
#include "protocol/worker.h"

/* End every loan, when the context closes. */
void vbi_loans_free(struct vbi_loans *loans);

/* Take back what the last batch lent. */
void vbi_loans_return(struct vbi_loans *loans);

int vbi_loan_keep(struct vbi_loans *loans, const void *data);
int vbi_loan_release(struct vbi_loans *loans, const void *data);

/* If @op's buffer lies in a lent or kept message, it holds that until it ends. */
int vbi_loans_extend(struct vbi_loans *loans, struct vbi_op *op);
