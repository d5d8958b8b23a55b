/* Hello by uDAPL, on the adapter "hello" of dat.conf.   server: udapl   client: udapl HOST */
#include "hello.h"

#include <dat2/udat.h>

#define DAT(call) checked_dat(call, #call)

static void checked_dat(DAT_RETURN status, const char *call)
{
    const char *major = "failed", *minor;
    if (status != DAT_SUCCESS) {
        dat_strerror(status, &major, &minor);
        die(call, major);
    }
}

/* Everything is reported through event dispatchers, one for each kind. */
static DAT_EVD_HANDLE dispatcher(DAT_IA_HANDLE adapter, DAT_EVD_FLAGS kind)
{
    DAT_EVD_HANDLE evd;
    DAT(dat_evd_create(adapter, 8, DAT_HANDLE_NULL, kind, &evd));
    return evd;
}

static DAT_EVENT_DATA expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
    DAT_EVENT event;
    DAT_COUNT more;
    DAT(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    if (event.event_number != number ||
        (number == DAT_DTO_COMPLETION_EVENT && event.event_data.dto_completion_event_data.status))
        die("dat_evd_wait", "the connection failed");
    return event.event_data;
}

int main(int argc, char **argv)
{
    static char text[64];
    struct sockaddr_in address = address_for(argc > 1 ? argv[1] : NULL);
    DAT_HANDLE adapter, async = DAT_HANDLE_NULL, zone, region, ep, listener;
    DAT_LMR_TRIPLET bytes = {.virtual_address = (uintptr_t)text, .segment_length = sizeof text - 1};
    DAT_DTO_COOKIE cookie = {0};

    DAT(dat_ia_open("hello", 8, &async, &adapter));
    DAT(dat_pz_create(adapter, &zone));
    DAT(dat_lmr_create(adapter, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = text},
                       sizeof text, zone, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA, &region,
                       &bytes.lmr_context, NULL, NULL, NULL));
    DAT_EVD_HANDLE data = dispatcher(adapter, DAT_EVD_DTO_FLAG);
    DAT_EVD_HANDLE link = dispatcher(adapter, DAT_EVD_CONNECTION_FLAG);
    DAT(dat_ep_create(adapter, zone, data, data, link, NULL, &ep));

    if (argc > 1) {
        DAT(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&address, ntohs(address.sin_port), 10000000, 0,
                           NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
        expect(link, DAT_CONNECTION_EVENT_ESTABLISHED);
        bytes.segment_length = sprintf(text, "hello");
        DAT(dat_ep_post_send(ep, 1, &bytes, cookie, DAT_COMPLETION_DEFAULT_FLAG));
        expect(data, DAT_DTO_COMPLETION_EVENT);
        DAT(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG));
    } else {
        DAT_EVD_HANDLE requests = dispatcher(adapter, DAT_EVD_CR_FLAG);
        DAT(dat_ep_post_recv(ep, 1, &bytes, cookie, DAT_COMPLETION_DEFAULT_FLAG));
        DAT(dat_psp_create(adapter, ntohs(address.sin_port), requests, DAT_PSP_CONSUMER_FLAG,
                           &listener));
        puts("listening");
        DAT_EVENT_DATA request = expect(requests, DAT_CONNECTION_REQUEST_EVENT);
        DAT(dat_cr_accept(request.cr_arrival_event_data.cr_handle, ep, 0, NULL));
        expect(link, DAT_CONNECTION_EVENT_ESTABLISHED);
        expect(data, DAT_DTO_COMPLETION_EVENT);
        printf("%s by uDAPL\n", text);
    }
    expect(link, DAT_CONNECTION_EVENT_DISCONNECTED);
    DAT(dat_ia_close(adapter, DAT_CLOSE_ABRUPT_FLAG)); /* frees all that belongs to it */
}
