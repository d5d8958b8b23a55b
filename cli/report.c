#include "report.h"

#include "cli.h"
#include "model/environment.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum {
    LINE_WIDTH = 100
};

bool report_on_fabric(void)
{
    const char *fabric = getenv("VERBENA_FABRIC");
    return fabric && *fabric;
}

unsigned report_slow_motion(void)
{
    return report_on_fabric() ? model_slow_motion() : 0;
}

int report_json(json_t *report)
{
    int rc = json_object_update_missing_new(
        report, json_pack("{s:b}", "software_fabric", report_on_fabric()));
    if (rc == 0) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    json_decref(report);
    return rc == 0 ? CLI_OK : cli_fail("out of memory");
}

json_t *report_string(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    char *ascii = string ? NULL : strdup(text ? text : "");
    if (!ascii)
        return string;
    for (char *at = ascii; *at; at++)
        if (*at & 0x80)
            *at = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

int report_failure(int code)
{
    return code == VB_EINVAL ? cli_usage("%s", vb_error()) : cli_fail("%s", vb_error());
}

/* How much of @text goes on a line of @room columns. */
static size_t fitting(const char *text, size_t room)
{
    size_t len = strcspn(text, "\n");
    if (len <= room)
        return len;
    const char *space = memrchr(text, ' ', room + 1);
    return space && space > text ? (size_t)(space - text) : strcspn(text + 1, " \n") + 1;
}

void report_wrapped(const char *head, const char *text)
{
    int indent = (int)strlen(head);
    do {
        size_t len = fitting(text, LINE_WIDTH - indent);
        printf("%-*s%.*s\n", indent, head, (int)len, text);
        head = "";
        text += len + (text[len] != '\0');
    } while (*text);
}

struct report_text report_address(const struct sockaddr *address)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    struct report_text result = {"?"};
    char scope[IF_NAMESIZE];
    if (address->sa_family == AF_INET)
        inet_ntop(AF_INET, &v4->sin_addr, result.text, sizeof result.text);
    else if (inet_ntop(address->sa_family, &v6->sin6_addr, result.text, sizeof result.text) &&
             v6->sin6_scope_id && if_indextoname(v6->sin6_scope_id, scope))
        snprintf(result.text + strlen(result.text), sizeof scope + 1, "%%%s", scope);
    return result;
}

struct report_text report_gid(const uint8_t gid[16])
{
    struct report_text result;
    inet_ntop(AF_INET6, gid, result.text, sizeof result.text);
    return result;
}

struct report_text report_guid(uint64_t guid)
{
    struct report_text result = {""};
    for (int shift = 48; shift >= 0; shift -= 16)
        snprintf(result.text + strlen(result.text), 6, "%04x%s", (uint16_t)(guid >> shift),
                 shift ? ":" : "");
    return result;
}
