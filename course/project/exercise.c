/*
 * A key-value store. Puts are messages; gets read the server's memory and never disturb it.
 *
 *   exercise        serves
 *   exercise HOST   reads lines of "put KEY VALUE" and "get KEY"
 */
#include "../helloib.h"

#include <verbena.h>

enum {
    SLOTS = 256
};

/* Both strings are padded with zeros. A slot is free while its key is empty. */
struct slot {
    char key[24], value[96];
    uint64_t checksum;
};

/* FNV-1a. */
static uint64_t hash(const void *bytes, size_t length)
{
    uint64_t sum = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        sum = (sum ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return sum;
}

static uint64_t checksum(const struct slot *slot)
{
    return hash(slot, offsetof(struct slot, checksum));
}

/* A key lives in the first slot that was free: its probe 0, 1, 2 and so on. */
static size_t place(const struct slot *slot, int probe)
{
    return (hash(slot->key, sizeof slot->key) + probe) % SLOTS;
}

/* Returns false if the table is full. */
static bool store(struct slot *table, struct slot item)
{
    item.checksum = checksum(&item);
    /* Step 1: this overwrites any other key that has the same place. */
    table[place(&item, 0)] = item;
    return true;
}

/* Fill in the value of item->key, using vb_get() alone. Returns false if there is none. */
static bool fetch(vb_ep *server, const void *table_key, struct slot *item)
{
    /* Step 2: read the slots that the key may be in. Step 3: distrust a half-written one. */
    (void)server, (void)table_key, (void)item;
    return false;
}

/* A client may send anything, or vanish. Neither may stop the server. */
static void answer(struct slot *table, const vb_event *message)
{
    struct slot item = {0};
    if (message->len == sizeof item)
        memcpy(&item, message->data, sizeof item);
    char stored = (char)(item.key[0] && store(table, item));
    vb_send(message->ep, &stored, 1, VB_OP(.timeout_ms = 10000));
}

static _Noreturn void serve(vb_ctx *ctx)
{
    vb_mem *mem;
    vb_listener *listener;
    size_t key_length;

    MUST(vb_mem_alloc(ctx, SLOTS * sizeof(struct slot), VB_MEM_OPTIONS(.flags = VB_MEM_GET), &mem));
    const void *table_key = vb_mem_key(mem, &key_length);
    struct slot *table = vb_mem_base(mem);
    for (int i = 0; i < SLOTS; i++)
        table[i].checksum = checksum(&table[i]);
    MUST(vb_listen(ctx, ":7471", VB_EP_OPTIONS(.max_message = sizeof(struct slot)), &listener));
    puts("listening");

    for (;;) {
        vb_event event = {0};
        vb_ep *client;
        MUST(vb_poll(ctx, &event, 1, VB_FOREVER));
        if (event.kind == VB_EV_REQUEST &&
            vb_accept(listener, VB_OP(.value = event.value), &client) == 0)
            vb_send(client, table_key, key_length, NULL);
        else if (event.kind == VB_EV_MESSAGE)
            answer(table, &event);
        else if (event.kind == VB_EV_ENDED)
            vb_ep_close(event.ep, NULL);
    }
}

static void run_command(vb_ep *server, const void *table_key, const char *line)
{
    struct slot item = {0};
    char verb[8], key[sizeof item.key + 1], value[sizeof item.value + 1] = "", stored = 0;
    int words = sscanf(line, "%7s %24s %96[^\n]", verb, key, value);

    if (words < 2 || strlen(key) >= sizeof item.key || strlen(value) >= sizeof item.value)
        words = 0;
    else {
        memcpy(item.key, key, strlen(key) + 1);
        memcpy(item.value, value, strlen(value) + 1);
    }
    if (words == 3 && strcmp(verb, "put") == 0) {
        MUST(vb_send(server, &item, sizeof item, NULL));
        MUST(vb_recv(server, &stored, 1, NULL, NULL));
        puts(stored ? "ok" : "full");
    } else if (words == 2 && strcmp(verb, "get") == 0) {
        bool found = fetch(server, table_key, &item);
        printf("%.95s\n", found ? item.value : "not found");
    } else {
        puts("say `put KEY VALUE` or `get KEY`, with up to 23 and 95 characters");
    }
}

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_ep *server;
    char table_key[VB_KEY_MAX], *line = NULL;
    size_t length, capacity = 0;

    MUST(vb_open(NULL, &ctx));
    if (argc == 1)
        serve(ctx);
    MUST(vb_connect(ctx, argv[1], NULL, &server));
    MUST(vb_recv(server, table_key, sizeof table_key, &length, NULL));
    MUST(vb_key_check(table_key, length, NULL));
    while (getline(&line, &capacity, stdin) > 0)
        run_command(server, table_key, line);
    free(line);
    MUST(vb_close(ctx));
}
