#include "server/metrics.h"

#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/setting.h"
#include "server/report.h"

enum {
    MAX_SCRAPERS = 32, // a new one pushes out the oldest
    MAX_REQUEST = 8192,
};

typedef struct scraper {
    TAILQ_ENTRY(scraper) link;
    tw_metrics *metrics;
    uv_tcp_t stream;
    uv_write_t write;
    tw_text response;
    size_t have;
    char request[MAX_REQUEST + 1];
} scraper;

struct tw_metrics {
    tw_host *host;
    uv_tcp_t listener;
    TAILQ_HEAD(, scraper) scrapers;
    unsigned count;
};

typedef enum subject {
    DAEMON,
    DEVICE,
    TENANT
} subject;

typedef struct metric {
    subject of;
    const char *field; // of that subject's report. Times are in nanoseconds there
    const char *name, *help;
} metric;

static const metric all_metrics[] = {
    {DAEMON, "uptime_ns", "uptime_seconds", "Time since the daemon started."},
    {DAEMON, "is_sandboxed", "sandboxed", "1 when workers are sandboxed."},
    {DAEMON, "refusals", "refusals_total", "Connections and allocations that were refused."},
    {DAEMON, "faults", "faults_total", "Contexts that faulted or were ended."},
    {DEVICE, "is_drained", "device_drained", "1 when the device takes no new contexts."},
    {DEVICE, "contexts", "device_contexts", "Contexts on the device."},
    {DEVICE, "memory_bytes", "device_memory_bytes", "The device's memory."},
    {DEVICE, "used_bytes", "device_memory_used_bytes", "Device memory that contexts hold."},
    {DEVICE, "busy_ns", "device_busy_seconds_total", "Device time used."},
    {TENANT, "weight", "tenant_weight", "The tenant's weight."},
    {TENANT, "contexts", "tenant_contexts", "The tenant's contexts."},
    {TENANT, "memory_limit", "tenant_memory_limit_bytes", "The tenant's quota."},
    {TENANT, "device_bytes", "tenant_device_memory_bytes", "Device memory that the tenant holds."},
    {TENANT, "host_bytes", "tenant_host_memory_bytes", "Pinned and evicted memory that the tenant holds."},
    {TENANT, "busy_ns", "tenant_busy_seconds_total", "Device time that the tenant has used."},
};

// Devices' labels and tenants' names have no character that needs escaping.
static void print_sample(tw_text *out, const metric *which, const ProtobufCMessage *report, const char *label)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(report->descriptor, which->field);
    const void *place = (const char *)report + field->offset;
    uint64_t value =
        field->type == PROTOBUF_C_TYPE_UINT64 ? *(const uint64_t *)place : *(const uint32_t *)place;
    tw_text_printf(out, "telewarp_%s", which->name);
    if (label)
        tw_text_printf(out, "{%s=\"%s\"}", which->of == DEVICE ? "device" : "tenant", label);
    if (value == TW_NO_LIMIT)
        tw_text_puts(out, " +Inf\n");
    else
        tw_text_printf(out, " %.15g\n", (double)value / (strstr(which->name, "_seconds") ? TW_SECOND : 1));
}

static void print_metrics(const tw_host *host, tw_text *out)
{
    tw_arena arena = {0};
    const Tw__Report *report = tw_report_make(host, NULL, &arena);
    for (const metric *each = all_metrics; each < all_metrics + TW_COUNT(all_metrics); each++) {
        tw_text_printf(out, "# HELP telewarp_%s %s\n# TYPE telewarp_%s %s\n", each->name, each->help,
                       each->name, strstr(each->name, "_total") ? "counter" : "gauge");
        if (each->of == DAEMON)
            print_sample(out, each, &report->base, NULL);
        for (size_t i = 0; each->of == DEVICE && i < report->n_devices; i++)
            print_sample(out, each, &report->devices[i]->base, report->devices[i]->label);
        for (size_t i = 0; each->of == TENANT && i < report->n_tenants; i++)
            print_sample(out, each, &report->tenants[i]->base, report->tenants[i]->name);
    }
    tw_arena_free(&arena);
}

static bool asks_for(const char *request, const char *start)
{
    return !strncmp(request, start, strlen(start)) && strspn(request + strlen(start), " ?");
}

// Gives the status.
static const char *print_body(const tw_host *host, const char *request, tw_text *out)
{
    if (asks_for(request, "GET /metrics")) {
        print_metrics(host, out);
        return "200 OK";
    }
    if (!asks_for(request, "GET /health")) {
        tw_text_puts(out, "there are only GET /metrics and GET /health\n");
        return "404 Not Found";
    }
    const tw_view view = {.catalog = host->catalog, .drained = host->drained};
    bool serves = false;
    for (size_t i = 0; i < host->catalog->count; i++)
        serves |= !host->is_stopping && tw_view_uses(&view, i);
    tw_text_puts(out, serves ? "ok\n" : "no device takes new contexts\n");
    return serves ? "200 OK" : "503 Service Unavailable";
}

static void on_scraper_closed(uv_handle_t *handle)
{
    scraper *client = handle->data;
    free(client->response.bytes);
    free(client);
}

static void part_with(scraper *client)
{
    if (uv_is_closing((uv_handle_t *)&client->stream))
        return;
    TAILQ_REMOVE(&client->metrics->scrapers, client, link);
    client->metrics->count--;
    uv_close((uv_handle_t *)&client->stream, on_scraper_closed);
}

static void on_written(uv_write_t *write, int status)
{
    (void)status;
    part_with(write->handle->data);
}

static void respond(scraper *client)
{
    tw_text body = {0}, *response = &client->response;
    const char *status = print_body(client->metrics->host, client->request, &body);
    tw_text_printf(response,
                   "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: %zu\r\n"
                   "Connection: close\r\n\r\n%s",
                   status, body.size, body.bytes);
    free(body.bytes);
    uv_stream_t *stream = (uv_stream_t *)&client->stream;
    uv_read_stop(stream);
    if (uv_write(&client->write, stream, &(uv_buf_t){response->bytes, response->size}, 1, on_written))
        part_with(client);
}

// A full buffer makes libuv report an error.
static void on_room_wanted(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    scraper *client = handle->data;
    *room = (uv_buf_t){client->request + client->have, MAX_REQUEST - client->have};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    scraper *client = stream->data;
    client->have += (size_t)TW_MAX(size, 0);
    if (size < 0)
        part_with(client);
    else if (strstr(client->request, "\r\n\r\n") || strstr(client->request, "\n\n"))
        respond(client);
}

static void on_connection(uv_stream_t *listener, int status)
{
    tw_metrics *self = listener->data;
    scraper *client = status ? NULL : calloc(1, sizeof *client);
    if (!client)
        return;
    if (self->count == MAX_SCRAPERS)
        part_with(TAILQ_FIRST(&self->scrapers));
    uv_tcp_init(listener->loop, &client->stream);
    client->stream.data = client;
    client->metrics = self;
    TAILQ_INSERT_TAIL(&self->scrapers, client, link);
    self->count++;
    uv_stream_t *stream = (uv_stream_t *)&client->stream;
    if (uv_accept(listener, stream) || uv_read_start(stream, on_room_wanted, on_read))
        part_with(client);
}

static bool read_address(const char *text, struct sockaddr_in6 *address, tw_error *error)
{
    const char *colon = strrchr(text, ':');
    bool is_bracketed = colon && *text == '[' && colon[-1] == ']';
    char ip[INET6_ADDRSTRLEN] = "127.0.0.1";
    if (colon && strncmp(text, "localhost:", strlen("localhost:")) != 0)
        snprintf(ip, sizeof ip, "%.*s", (int)(colon - text) - 2 * is_bracketed, text + is_bracketed);
    uint64_t port;
    return (tw_parse_number("--metrics", colon ? colon + 1 : text, UINT16_MAX, &port, error) &&
            !(is_bracketed ? uv_ip6_addr(ip, (int)port, address)
                           : uv_ip4_addr(ip, (int)port, (struct sockaddr_in *)address))) ||
           tw_fail(error, TW_INVALID_VALUE, "--metrics takes PORT, IPV4:PORT or [IPV6]:PORT, not \"%s\"",
                   text);
}

bool tw_metrics_open(tw_metrics **metrics, tw_host *host, const char *address, tw_error *error)
{
    struct sockaddr_in6 place;
    if (!read_address(address, &place, error))
        return false;
    tw_metrics *self = *metrics = malloc(sizeof *self);
    if (!self)
        return tw_fail(error, TW_OUT_OF_MEMORY, "out of memory");
    *self = (tw_metrics){.host = host, .listener.data = self};
    TAILQ_INIT(&self->scrapers);
    uv_tcp_init(&host->loop, &self->listener);
    int failure = uv_tcp_bind(&self->listener, (struct sockaddr *)&place, 0);
    if (failure || (failure = uv_listen((uv_stream_t *)&self->listener, MAX_SCRAPERS, on_connection)))
        return tw_fail(error, TW_UNKNOWN, "cannot serve metrics on %s: %s", address, uv_strerror(failure));
    uv_tcp_getsockname(&self->listener, (struct sockaddr *)&place, &(int){sizeof place});
    // Both kinds of address have the port in one place.
    tw_log("serving metrics on port %u", ntohs(place.sin6_port));
    return true;
}

static void on_listener_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void tw_metrics_close(tw_metrics *metrics)
{
    if (!metrics)
        return;
    while (!TAILQ_EMPTY(&metrics->scrapers))
        part_with(TAILQ_FIRST(&metrics->scrapers));
    uv_close((uv_handle_t *)&metrics->listener, on_listener_closed);
}
