#include "protocol/loans.h"

#include "protocol/intake.h"
#include "protocol/message.h"

#include <search.h>

/* So many lent messages are searched faster than they are put in the tree. */
enum {
    WALK_MAX = 16,
    LONG_LIST = 4096 /* buffers */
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

static VBI_ALWAYS_INLINE void end_loan(struct vbi_loans *loans, struct vbi_msg *msg)
{
    if (VBI_UNLIKELY(msg->loan != VBI_LOAN_LISTED))
        tdelete(msg, &loans->by_address, compare_places);
    msg->loan = VBI_LOAN_LISTED;
    vbi_loan_end(msg);
}

void vbi_loans_return_messages(struct vbi_loans *loans, struct vbi_borrower *borrower)
{
    for (struct vbi_msg *msg; (msg = VBI_FIRST(&borrower->lent, struct vbi_msg, node));) {
        vbi_remove_first(&borrower->lent);
        end_loan(loans, msg);
    }
}

void vbi_loans_return_conns(struct vbi_borrower *borrower)
{
    borrower->last_conn = NULL;
    while (borrower->conn_count)
        vbi_conn_drop(borrower->conns[--borrower->conn_count]);
}

/* The first stays listed, for the next thread that needs one. */
static void retire(struct vbi_loans *loans, struct vbi_borrower *borrower)
{
    vbi_loans_return_messages(loans, borrower);
    vbi_loans_return_conns(borrower);
    vbi_thread_drop(borrower->thread);
    borrower->thread = NULL;
    if (borrower->conns != borrower->first_conns)
        free(borrower->conns);
    borrower->conns = borrower->first_conns;
    borrower->conn_room = VBI_CONNS_LENT_AT_FIRST;
    loans->current = &loans->first;
    if (borrower == &loans->first)
        return;
    vbi_unlist(&borrower->node);
    free(borrower);
}

static struct vbi_borrower *add_borrower(struct vbi_loans *loans)
{
    struct vbi_borrower *borrower = &loans->first;
    if (borrower->thread) {
        if (!(borrower = malloc(sizeof *borrower)))
            return NULL;
        *borrower = (struct vbi_borrower){.conns = borrower->first_conns,
                                          .conn_room = VBI_CONNS_LENT_AT_FIRST};
        vbi_list_init(&borrower->lent);
        vbi_append(&loans->borrowers, &borrower->node);
    }
    borrower->thread = vbi_thread_hold(vbi_self);
    return borrower;
}

int vbi_loans_switch(struct vbi_loans *loans)
{
    struct vbi_borrower *own = NULL;
    bool has_others = false;
    if (loans->only_thread)
        vbi_take_in_lent(&loans->current->lent);
    VBI_EACH_SAFE (borrower, &loans->borrowers, struct vbi_borrower, node) {
        if (borrower->thread == vbi_self)
            own = borrower;
        else if (borrower->thread && borrower->thread->has_exited)
            retire(loans, borrower);
        else
            has_others |= borrower->thread != NULL;
    }
    if (!own && !(own = add_borrower(loans)))
        return vbi_no_memory();
    loans->current = own;
    loans->is_shared = has_others;
    loans->only_thread = has_others ? NULL : vbi_self;
    return 0;
}

bool vbi_loans_are_held_elsewhere(const struct vbi_loans *loans)
{
    VBI_EACH (borrower, &loans->borrowers, struct vbi_borrower, node) {
        if (borrower != loans->current && !vbi_list_empty(&borrower->lent))
            return true;
    }
    return false;
}

bool vbi_loans_grow(struct vbi_borrower *borrower)
{
    struct vbi_conn **conns = calloc(2 * (size_t)borrower->conn_room, sizeof(struct vbi_conn *));
    if (!conns)
        return false;
    memcpy(conns, borrower->conns, borrower->conn_count * sizeof(struct vbi_conn *));
    if (borrower->conns != borrower->first_conns)
        free(borrower->conns);
    borrower->conns = conns;
    borrower->conn_room *= 2;
    return true;
}

void vbi_loans_free(struct vbi_loans *loans)
{
    VBI_EACH_SAFE (borrower, &loans->borrowers, struct vbi_borrower, node)
        retire(loans, borrower);
    loans->only_thread = NULL;
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&loans->kept, struct vbi_msg, node));)
        end_loan(loans, msg);
}

static struct vbi_msg *find_in_tree(const struct vbi_loans *loans, const struct vbi_msg *place)
{
    struct vbi_msg **found = tfind(place, &loans->by_address, compare_places);
    return found ? *found : NULL;
}

/* Search the newest of @lent. Any that this leaves out are then in the tree. */
static int find_listed(struct vbi_loans *loans, struct vbi_list *lent, const struct vbi_msg *place,
                       struct vbi_msg **found)
{
    struct vbi_msg *msg = VBI_LAST(lent, struct vbi_msg, node);
    for (int walked = 0; msg && msg->loan == VBI_LOAN_LISTED && walked < WALK_MAX; walked++) {
        if (compare_places(place, msg) == 0) {
            *found = msg;
            return 0;
        }
        msg = VBI_PREVIOUS(lent, msg, struct vbi_msg, node);
    }
    if (msg && msg->loan == VBI_LOAN_LISTED) {
        VBI_EACH (each, lent, struct vbi_msg, node)
            VBI_TRY(add_to_tree(loans, each));
    }
    return 0;
}

/* Store the lent or kept message that holds @bytes, or NULL. */
static int find(struct vbi_loans *loans, const void *bytes, struct vbi_msg **found)
{
    const struct vbi_msg place = {.body = (uint8_t *)bytes};
    *found = NULL;
    VBI_EACH (borrower, &loans->borrowers, struct vbi_borrower, node) {
        int rc = find_listed(loans, &borrower->lent, &place, found);
        if (rc < 0 || *found)
            return rc;
    }
    *found = find_in_tree(loans, &place);
    return 0;
}

int vbi_loan_keep(struct vbi_loans *loans, const void *data)
{
    struct vbi_msg *msg;
    VBI_TRY(find(loans, data, &msg));
    if (!msg || msg->body != data || msg->loan == VBI_LOAN_KEPT)
        return vbi_fail(
            VB_EINVAL, "argument",
            "vb_keep() takes the data of a message from a thread's last vb_poll(), once");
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

/* The addresses between which all lent and kept messages lie. */
struct extent {
    uintptr_t first, last;
};

static void widen(struct extent *extent, const struct vbi_list *messages)
{
    VBI_EACH (msg, messages, struct vbi_msg, node) {
        extent->first = VBI_MIN(extent->first, (uintptr_t)msg->body);
        extent->last = VBI_MAX(extent->last, (uintptr_t)msg->body + msg->len);
    }
}

static VBI_NEVER_INLINE struct extent extent_of(const struct vbi_loans *loans)
{
    struct extent extent = {UINTPTR_MAX, 0};
    widen(&extent, &loans->kept);
    VBI_EACH (borrower, &loans->borrowers, struct vbi_borrower, node)
        widen(&extent, &borrower->lent);
    return extent;
}

int vbi_loans_extend(struct vbi_loans *loans, struct vbi_op *op)
{
    if (vbi_list_empty(&loans->current->lent) && vbi_list_empty(&loans->kept) &&
        (!loans->is_shared || !vbi_loans_are_held_elsewhere(loans)))
        return 0;
    if (op->mem && op->mem->region.mapped_len) /* No message lies in what vb_mem_alloc() gave. */
        return 0;
    struct vbi_msg *loan = NULL, *other;
    int rc = op->span.base ? find(loans, op->span.base, &loan) : 0;
    /* A search for each buffer of a long list would hold the lock for long. */
    struct extent extent =
        op->span.iov_count > LONG_LIST ? extent_of(loans) : (struct extent){0, UINTPTR_MAX};
    for (size_t i = 0; i < op->span.iov_count && rc == 0; i++) {
        uintptr_t address = (uintptr_t)op->span.iov[i].iov_base;
        if (address < extent.first || address > extent.last)
            continue;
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
