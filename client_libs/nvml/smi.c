// The part of nvidia-smi that scripts rely on.
#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client_libs/base/driver.h"
#include "client_libs/nvml/abi.h"

// As nvidia-smi's. Its other statuses are NVML's errors.
enum {
    EXIT_USAGE = 2,
    MOST_DEVICES = 64,
    MOST_FIELDS = 256,
    MOST_PROCESSES = 4096,
    TEXT_BYTES = 256,
};

static const char usage[] =
    "Usage: nvidia-smi [-i IDS] [-L | --query-gpu=FIELDS | --query-compute-apps=FIELDS] [--format=csv,...]\n"
    "Shows your share of Telewarp's devices.\n\n"
    "  -L, --list-gpus              one line for each device\n"
    "  -i, --id IDS                 only these indexes, UUIDs or PCI bus ids\n"
    "  --query-gpu FIELDS           index, count, name, uuid, pci.bus_id, driver_version, compute_cap,\n"
    "                               compute_mode, memory.total, memory.used, memory.free, utilization.gpu\n"
    "  --query-compute-apps FIELDS  pid, process_name, used_memory, gpu_name, gpu_uuid, gpu_bus_id\n"
    "  --format csv[,noheader][,nounits]\n";

typedef struct row {
    char index[TEXT_BYTES], count[TEXT_BYTES], name[TEXT_BYTES], uuid[TEXT_BYTES], bus_id[TEXT_BYTES];
    char driver[TEXT_BYTES], capability[TEXT_BYTES], mode[TEXT_BYTES], busy[TEXT_BYTES];
    char total[TEXT_BYTES], used[TEXT_BYTES], free[TEXT_BYTES];
    char pid[TEXT_BYTES], program[TEXT_BYTES], held[TEXT_BYTES];
    char unknown[TEXT_BYTES];
} row;

typedef struct field {
    const char *names; // each between commas; one that ends in a dot stands for all that start so
    size_t offset;
    const char *unit;
} field;

#define FIELD(names, member, unit)                 \
    {                                              \
        "," names ",", offsetof(row, member), unit \
    }
static const field fields[] = {
    FIELD("index", index, NULL),
    FIELD("count", count, NULL),
    FIELD("name,gpu_name", name, NULL),
    FIELD("uuid,gpu_uuid", uuid, NULL),
    FIELD("pci.bus_id,gpu_bus_id", bus_id, NULL),
    FIELD("driver_version", driver, NULL),
    FIELD("compute_cap", capability, NULL),
    FIELD("compute_mode", mode, NULL),
    FIELD("memory.total", total, "MiB"),
    FIELD("memory.used", used, "MiB"),
    FIELD("memory.free", free, "MiB"),
    FIELD("utilization.gpu", busy, "%"),
    FIELD("pid", pid, NULL),
    FIELD("process_name", program, NULL),
    FIELD("used_memory,used_gpu_memory", held, "MiB"),
    // What a real card would say, and a tenant cannot know.
    FIELD("serial,gpu_serial,pstate,vbios_version,persistence_mode,display_mode,display_active,clocks.,ecc.,"
          "enforced.,fan.,memory.,mig.,pci.,pcie.,power.,temperature.,utilization.",
          unknown, NULL),
};

typedef struct request {
    char *ids, *query;
    bool lists, shows_processes, has_header, has_units;
    const char *titles[MOST_FIELDS];
    const field *columns[MOST_FIELDS];
    size_t column_count;
} request;

static _Noreturn void refuse(const char *what, const char *text)
{
    tw_say("nvidia-smi: %s '%s'; try --help", what, text);
    exit(EXIT_USAGE);
}

static void must(nvmlReturn_t result)
{
    if (result) {
        tw_say("nvidia-smi: %s", nvmlErrorString(result));
        exit((int)result);
    }
}

static const field *find_field(const char *name)
{
    char whole[TEXT_BYTES], family[TEXT_BYTES];
    snprintf(whole, sizeof whole, ",%s,", name);
    snprintf(family, sizeof family, ",%.*s.,", (int)strcspn(name, "."), name);
    for (const field *each = fields; each < fields + TW_COUNT(fields); each++) {
        if (strcasestr(each->names, whole) || (strchr(name, '.') && strcasestr(each->names, family)))
            return each;
    }
    refuse("there is no field", name);
}

static void take_columns(request *r)
{
    for (char *name, *rest = r->query; (name = strtok_r(NULL, ", ", &rest)); r->column_count++) {
        if (r->column_count == MOST_FIELDS)
            refuse("there are too many fields at", name);
        r->titles[r->column_count] = name;
        r->columns[r->column_count] = find_field(name);
    }
}

static void take_format(request *r, char *rest)
{
    for (char *word; (word = strtok_r(NULL, ", ", &rest));) {
        r->has_header &= strcmp(word, "noheader") != 0;
        r->has_units &= strcmp(word, "nounits") != 0;
        if (strcmp(word, "csv") != 0 && strcmp(word, "noheader") != 0 && strcmp(word, "nounits") != 0)
            refuse("there is no format", word);
    }
}

static void take_options(request *r, int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"list-gpus", no_argument, NULL, 'L'},
                                            {"id", required_argument, NULL, 'i'},
                                            {"query-gpu", required_argument, NULL, 'g'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"query-compute-apps", required_argument, NULL, 'a'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "hLi:", options, NULL)) != -1;) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
        }
        r->lists |= option == 'L';
        r->shows_processes |= option == 'a';
        if (option == 'f')
            take_format(r, optarg);
        else if (option != 'L')
            *(option == 'i' ? &r->ids : &r->query) = optarg;
    }
    if (optind < argc)
        refuse("there is no command", argv[optind]);
    if (r->query)
        take_columns(r);
}

#define PUT(member, ...) snprintf(to->member, sizeof to->member, __VA_ARGS__)

static void describe(nvmlDevice_t device, row *to)
{
    unsigned index, count;
    int major, minor;
    nvmlPciInfo_t pci;
    nvmlMemory_t memory;
    nvmlUtilization_t rates;
    must(nvmlDeviceGetIndex(device, &index));
    must(nvmlDeviceGetCount_v2(&count));
    must(nvmlDeviceGetName(device, to->name, sizeof to->name));
    must(nvmlDeviceGetUUID(device, to->uuid, sizeof to->uuid));
    must(nvmlSystemGetDriverVersion(to->driver, sizeof to->driver));
    must(nvmlDeviceGetPciInfo_v3(device, &pci));
    must(nvmlDeviceGetCudaComputeCapability(device, &major, &minor));
    must(nvmlDeviceGetMemoryInfo(device, &memory));
    must(nvmlDeviceGetUtilizationRates(device, &rates));
    tw_get_extras()->make_printable(to->name);
    PUT(index, "%u", index);
    PUT(count, "%u", count);
    PUT(bus_id, "%s", pci.busId);
    PUT(capability, "%d.%d", major, minor);
    PUT(mode, "Default");
    PUT(total, "%llu", memory.total >> 20);
    PUT(used, "%llu", memory.used >> 20);
    PUT(free, "%llu", memory.free >> 20);
    PUT(busy, "%u", rates.gpu);
}

// With no row, prints the header. Scripts split at commas and know no quotes, so a value's become spaces.
static void print_csv(const request *r, const row *values)
{
    for (size_t i = 0; i < r->column_count; i++) {
        const field *column = r->columns[i];
        const char *text = values ? (const char *)values + column->offset : r->titles[i];
        for (const char *at = *text ? text : "[N/A]"; *at; at++)
            putchar(*at == ',' ? ' ' : *at);
        if (column->unit && *text && (!values || r->has_units))
            printf(values ? " %s" : " [%s]", column->unit);
        fputs(i + 1 < r->column_count ? ", " : "\n", stdout);
    }
}

static void print_processes(const request *r, nvmlDevice_t device, row *to)
{
    static nvmlProcessInfo_t processes[MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    must(nvmlDeviceGetComputeRunningProcesses_v3(device, &count, processes));
    for (unsigned i = 0; i < count; i++) {
        PUT(pid, "%u", processes[i].pid);
        PUT(held, "%llu", processes[i].usedGpuMemory >> 20);
        if (nvmlSystemGetProcessName(processes[i].pid, to->program, sizeof to->program))
            PUT(program, "[Not Found]");
        tw_get_extras()->make_printable(to->program);
        if (r->query)
            print_csv(r, to);
        else
            printf("       pid %s  %sMiB  %s\n", to->pid, to->held, to->program);
    }
}

static void print_device(const request *r, nvmlDevice_t device)
{
    row values = {0};
    describe(device, &values);
    if (r->lists) {
        printf("GPU %s: %s (UUID: %s)\n", values.index, values.name, values.uuid);
        return;
    }
    if (!r->query)
        printf("%3s  %s  %s  %sMiB / %sMiB  %s%%\n", values.index, values.name, values.bus_id, values.used,
               values.total, values.busy);
    if (!r->query || r->shows_processes)
        print_processes(r, device, &values);
    else
        print_csv(r, &values);
}

static size_t choose_devices(char *ids, nvmlDevice_t devices[MOST_DEVICES])
{
    unsigned all, count = 0;
    must(nvmlDeviceGetCount_v2(&all));
    for (; !ids && count < TW_MIN(all, MOST_DEVICES); count++)
        must(nvmlDeviceGetHandleByIndex_v2(count, &devices[count]));
    for (char *id, *end; ids && count < MOST_DEVICES && (id = strtok_r(NULL, ", ", &ids)); count++) {
        const unsigned long index = strtoul(id, &end, 10);
        if (!*end)
            must(index < all ? nvmlDeviceGetHandleByIndex_v2((unsigned)index, &devices[count])
                             : NVML_ERROR_NOT_FOUND);
        else
            must(strchr(id, ':') ? nvmlDeviceGetHandleByPciBusId_v2(id, &devices[count])
                                 : nvmlDeviceGetHandleByUUID(id, &devices[count]));
    }
    return count;
}

static void print_versions(void)
{
    char driver[TEXT_BYTES];
    int cuda;
    must(nvmlSystemGetDriverVersion(driver, sizeof driver));
    must(nvmlSystemGetCudaDriverVersion_v2(&cuda));
    printf("Telewarp %s    Driver Version: %s    CUDA Version: %d.%d\n\n", TW_VERSION, driver, cuda / 1000,
           cuda % 1000 / 10);
}

int main(int argc, char **argv)
{
    request r = {.has_header = true, .has_units = true};
    nvmlDevice_t devices[MOST_DEVICES];
    take_options(&r, argc, argv);
    must(nvmlInit_v2());
    const size_t count = choose_devices(r.ids, devices);
    if (!r.lists && !r.query)
        print_versions();
    else if (!r.lists && r.has_header)
        print_csv(&r, NULL);
    for (size_t i = 0; i < count; i++)
        print_device(&r, devices[i]);
    return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
