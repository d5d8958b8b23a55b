#include "base/error.h"

#include <pthread.h>
#include <stdarg.h>

static _Thread_local struct vbi_last_error last;
static pthread_key_t exit_key;

static void forget(void *unused)
{
    (void)unused;
    free(last.long_text);
    last = (struct vbi_last_error){0};
}

static void make_exit_key(void)
{
    pthread_key_create(&exit_key, forget);
}

/* With no memory, a long text is cut short. */
static void store_text(const char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t size = strlen(text) + 1;
    if (size > sizeof last.short_text && !last.long_text) {
        pthread_once(&once, make_exit_key);
        last.long_text = pthread_setspecific(exit_key, &last) ? NULL : malloc(VBI_ERROR_MAX);
    }
    char *place = last.long_text ? last.long_text : last.short_text;
    size = last.long_text ? size : VBI_MIN(size, sizeof last.short_text);
    last.text = memcpy(place, text, size);
    place[size - 1] = 0;
}

void vbi_error_set_aside(struct vbi_last_error *kept)
{
    *kept = last;
    last.long_text = NULL;
}

void vbi_error_put_back(const struct vbi_last_error *kept)
{
    if (VBI_UNLIKELY(last.long_text))
        free(last.long_text);
    last = *kept;
}

const char *vb_error(void)
{
    return last.text ? last.text : "no failure";
}

const char *vb_error_id(void)
{
    return last.id ? last.id : "none";
}

const char *vb_strerror(int code)
{
    static const char *const meanings[] = {
        [0] = "success",
        [-VB_EINVAL] = "wrong argument or setting",
        [-VB_EAGAIN] = "not now: poll, then retry",
        [-VB_ETIMEDOUT] = "timed out",
        [-VB_ECLOSED] = "the peer closed the connection",
        [-VB_EPEER] = "the peer failed",
        [-VB_EUNREACH] = "unreachable",
        [-VB_EREFUSED] = "refused",
        [-VB_ENODEV] = "no usable RDMA port",
        [-VB_ELIMIT] = "a limit was reached",
        [-VB_ERANGE] = "out of range",
        [-VB_ENOTSUP] = "not supported",
        [-VB_EACCESS] = "not allowed",
        [-VB_EBUSY] = "in use",
        [-VB_ECANCELED] = "canceled",
        [-VB_EINDOUBT] = "outcome unknown",
        [-VB_ESYSTEM] = "system failure",
        [-VB_EINTR] = "interrupted",
    };
    return code <= 0 && code > -(int)VBI_COUNT(meanings) ? meanings[-code] : "unknown code";
}

void vbi_set_error(const char *id, const char *format, ...)
{
    char text[VBI_ERROR_MAX]; /* The arguments may point into the last text. */
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    last.id = id;
    store_text(text);
}

int vbi_set_errno(int err, const char *format, ...)
{
    static const struct {
        int err, code;
        const char *id;
    } kinds[] = {
        {ENOMEM, VB_ELIMIT, "memory"},           {ENOSPC, VB_ELIMIT, "memory"},
        {ENOBUFS, VB_ELIMIT, "memory"},          {EACCES, VB_EACCESS, "permission"},
        {EPERM, VB_EACCESS, "permission"},       {EADDRINUSE, VB_EBUSY, "address-in-use"},
        {EOPNOTSUPP, VB_ENOTSUP, "unsupported"}, {ECONNREFUSED, VB_EREFUSED, "no-listener"},
        {ETIMEDOUT, VB_ETIMEDOUT, "timeout"},    {ENETUNREACH, VB_EUNREACH, "no-route"},
        {EHOSTUNREACH, VB_EUNREACH, "no-route"}, {ENODEV, VB_ENODEV, "no-device"},
    };
    char what[VBI_ERROR_MAX / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);

    if (err == EMFILE || err == ENFILE)
        return vbi_fail(VB_ELIMIT, "descriptors",
                        "%s: all %" PRIu64
                        " descriptors are in use; raise `ulimit -n`, or LimitNOFILE= "
                        "for a systemd service",
                        what, vbi_descriptor_limit());
    const char *reason = VBI_STRERROR(err);
    for (size_t i = 0; i < VBI_COUNT(kinds); i++)
        if (kinds[i].err == err)
            return vbi_fail(kinds[i].code, kinds[i].id, "%s: %s", what, reason);
    return vbi_fail(VB_ESYSTEM, "system", "%s: %s", what, reason);
}

int vbi_again(void)
{
    last.id = "again";
    last.text = "the call cannot proceed yet: poll, then retry";
    return VB_EAGAIN;
}

void vbi_error_save(struct vbi_error *error, int code)
{
    free(error->text);
    *error = (struct vbi_error){code, vb_error_id(), strdup(vb_error())};
}

int vbi_error_raise(const struct vbi_error *error)
{
    vbi_set_error(error->id, "%s", error->text ? error->text : vb_strerror(error->code));
    return vbi_negative(error->code);
}

void vbi_error_clear(struct vbi_error *error)
{
    free(error->text);
    *error = (struct vbi_error){0};
}

int vbi_error_take(struct vbi_error *error)
{
    int rc = error->code ? vbi_error_raise(error) : 0;
    vbi_error_clear(error);
    return rc;
}
