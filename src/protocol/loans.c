#include "protocol/loans.h"

#include "protocol/message.h"

#include <search.h>

/* So many lent messages are searched faster than they are put in the tree. */
enum {
    WALK_MAX = 16
};

/* Message bodies are never adjacent, so two ranges that touch are in the same message. */
static int compare_places(const void *left, const void *right)
{
    const struct vbi_msg *a = left, *b = right;
    if ((uintptr_t)a->body + a->len < (uintptr_t)b->body)
        return -1;
    return (uintptr_t)b->body + b->len < (uintptr_t)a->body;
}

static int add_to_tree(struct vbi_loans *loans, struct vbi_msg *msg)
{
    if (msg->loan == VBI_LOAN_LISTED && !tsearch(msg, &loans->by_address, compare_places))
        return vbi_no_memory();
    msg->loan = VBI_LOAN_IN_TREE;
    return 0;
}

static inline void end_loan(struct vbi_loans *loans, struct vbi_msg *msg)
{
    if (VBI_UNLIKELY(msg->loan != VBI_LOAN_LISTED))
        tdelete(msg, &loans->by_address, compare_places);
    msg->loan = VBI_LOAN_LISTED;
    vbi_loan_end(msg);
}

void vbi_loans_return(struct vbi_loans *loans)
{
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&loans->lent, struct vbi_msg, node));)
        end_loan(loans, msg);
}

void vbi_loans_free(struct vbi_loans *loans)
{
    vbi_loans_return(loans);
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&loans->kept, struct vbi_msg, node));)
        end_loan(loans, msg);
}

static struct vbi_msg *find_in_tree(const struct vbi_loans *loans, const struct vbi_msg *place)
{
    struct vbi_msg **found = tfind(place, &loans->by_address, compare_places);
    return found ? *found : NULL;
}

/* Store the lent or kept message that holds @bytes, or NULL. */
static int find(struct vbi_loans *loans, const void *bytes, struct vbi_msg **found)
{
    const struct vbi_msg place = {.body = (uint8_t *)bytes};
    struct vbi_msg *msg = VBI_LAST(&loans->lent, struct vbi_msg, node);
    for (int walked = 0; msg && msg->loan == VBI_LOAN_LISTED && walked < WALK_MAX; walked++) {
        if (compare_places(&place, *found = msg) == 0)
            return 0;
        msg = VBI_PREVIOUS(&loans->lent, msg, struct vbi_msg, node);
    }
    if (msg && msg->loan == VBI_LOAN_LISTED) {
        VBI_EACH (lent, &loans->lent, struct vbi_msg, node)
            VBI_TRY(add_to_tree(loans, lent));
    }
    *found = find_in_tree(loans, &place);
    return 0;
}

int vbi_loan_keep(struct vbi_loans *loans, const void *data)
{
    struct vbi_msg *msg;
    VBI_TRY(find(loans, data, &msg));
    if (!msg || msg->body != data || msg->loan == VBI_LOAN_KEPT)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_keep() takes the data of a message from the last vb_poll(), once");
    VBI_TRY(add_to_tree(loans, msg));
    msg->loan = VBI_LOAN_KEPT;
    vbi_move(&loans->kept, &msg->node);
    return 0;
}

int vbi_loan_release(struct vbi_loans *loans, const void *data)
{
    struct vbi_msg *msg = find_in_tree(loans, &(struct vbi_msg){.body = (uint8_t *)data});
    if (!msg || msg->body != data || msg->loan != VBI_LOAN_KEPT)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_release() takes data that vb_keep() holds, once");
    vbi_unlist(&msg->node);
    end_loan(loans, msg);
    return 0;
}

int vbi_loans_extend(struct vbi_loans *loans, struct vbi_op *op)
{
    if (vbi_list_empty(&loans->lent) && vbi_list_empty(&loans->kept))
        return 0;
    struct vbi_msg *loan = NULL, *other;
    int rc = op->span.base ? find(loans, op->span.base, &loan) : 0;
    for (size_t i = 0; i < op->span.iov_count && rc == 0; i++) {
        rc = find(loans, op->span.iov[i].iov_base, &other);
        if (rc < 0 || !other)
            continue;
        if (loan && other != loan)
            return vbi_fail(VB_EINVAL, "argument",
                            "the list of an async call may point into one lent message, not "
                            "several; copy the others, or use a blocking call");
        loan = other;
    }
    VBI_TRY(rc);
    if (loan)
        loan->loans++;
    op->loan = loan;
    return 0;
}
