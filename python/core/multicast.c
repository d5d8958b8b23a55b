#include "multicast.h"

#include "describe.h"
#include "endpoint.h"

static PyTypeObject *membership_type;
static const struct handle_kind kind = {"membership", endpoint_close, VB_ASYNC | VB_QUIET};

static PyObject *join_multicast_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    static const char *const senders[] = {[VB_HEAR_EVERYONE] = "everyone",
                                          [VB_HEAR_OTHERS] = "others",
                                          [VB_HEAR_OTHER_HOSTS] = "other-hosts",
                                          NULL};
    const char *group, *hear = senders[VB_HEAR_EVERYONE];
    int is_send_only = false, has_no_loop = false, is_ipoib = false;
    vb_multicast_options o = *VB_MULTICAST_OPTIONS(.depth = DEFAULT_DEPTH);
    if (!PARSE(args, keywords, "s|$spppzO&O&O&:join_multicast",
               ("group", "hear", "send_only", "no_loop", "ipoib", "ports", "buffers", "depth",
                "timeout"),
               &group, &hear, &is_send_only, &has_no_loop, &is_ipoib, &o.ports, to_option32,
               &o.buffers, to_option32, &o.depth, to_timeout_ms, &o.timeout_ms))
        return NULL;
    int heard = find_word(hear, senders);
    if (heard < 0)
        return fail(VB_EINVAL, "argument",
                    "`hear` is \"everyone\", \"others\" or \"other-hosts\", not \"%s\"", hear);
    o.hear = heard;
    o.flags = (is_send_only ? VB_MULTICAST_SEND_ONLY : 0) |
              (has_no_loop ? VB_MULTICAST_NO_LOOP : 0) | (is_ipoib ? VB_MULTICAST_IPOIB : 0);

    struct handle *context = (struct handle *)self;
    struct handle *member = handle_new(membership_type, &kind, context);
    struct call call;
    if (member &&
        (!call_begin(&call, context) ||
         !call_end(&call, vb_multicast_join(context->raw, group, &o, (vb_ep **)&member->raw))))
        Py_CLEAR(member);
    return (PyObject *)member;
}

const PyMethodDef join_multicast_methods[] = {
    {"join_multicast", WITH_KEYWORDS(join_multicast_method),
     "join_multicast($self, /, group, *, hear='everyone', send_only=False, no_loop=False, "
     "ipoib=False, ports=None, buffers=None, depth=None, timeout=None)\n--\n\n"
     "Join a multicast group, such as \"239.1.1.1\" or \"mgid:ff12:a01b::1\". It needs RDMA.\n\n"
     "`hear` says whose messages to receive: \"everyone\", \"others\" or \"other-hosts\". With\n"
     "`no_loop`, no member on this host gets this one's messages."},
    {0}};

bool multicast_init(PyObject *module)
{
    membership_type = type_create(
        module,
        &(struct type_spec){.name = "verbena.Membership",
                            .doc = "A member of a multicast group. See Context.join_multicast().",
                            .size = sizeof(struct handle),
                            .base = handle_type,
                            .methods = {multicast_message_methods, membership_info_methods},
                            .slots = {{Py_tp_dealloc, handle_dealloc}}});
    return membership_type;
}
