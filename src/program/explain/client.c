/* Asks the library, in the process that had the finding, for its memory and code. */
#include "explain/client.h"

#include "common/descriptor.h"
#include "common/parcel.h"
#include "replay/gpu.h"
#include "replay/saved.h"
#include "report/words.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CONNECTION = 3, LIST_BYTES_LIMIT = 128 << 20 };

void client_connect(void)
{
    fcntl(CONNECTION, F_SETFD, FD_CLOEXEC);
}

/* Returns the file that came with the answer, or -1. */
static int ask(struct explain_question question, struct explain_answer *answer)
{
    int file = -1;
    if (descriptor_send(CONNECTION, &question, sizeof question, -1))
        descriptor_receive(CONNECTION, answer, sizeof *answer, &file);
    return file;
}

void client_adopt_devices(void)
{
    struct explain_answer unused;
    size_t size = 0;
    int file = ask((struct explain_question){.topic = EXPLAIN_DEVICES}, &unused);
    char *variables = parcel_open(file, LIST_BYTES_LIMIT, &size);
    for (size_t at = 0; variables && at < size;) {
        char *value = variables + at, *name = value;
        at += strlen(name) + 1;
        strsep(&value, "=");
        if (value)
            setenv(name, value, 1);
        else
            unsetenv(name);
    }
    free(variables);
}

struct record_allocation *client_allocations(size_t *count)
{
    struct explain_answer unused;
    size_t size = 0;
    int file = ask((struct explain_question){.topic = EXPLAIN_ALLOCATIONS}, &unused);
    struct record_allocation *list = parcel_open(file, LIST_BYTES_LIMIT, &size);
    *count = list ? size / sizeof *list : 0;
    return list;
}

void *client_code(uint32_t launch, size_t *size)
{
    struct explain_answer unused;
    int file = ask((struct explain_question){.topic = EXPLAIN_CODE, .launch = launch}, &unused);
    return parcel_open(file, SAVED_CODE_LIMIT, size);
}

json_t *client_tensors(void)
{
    struct explain_answer unused;
    size_t size;
    int file = ask((struct explain_question){.topic = EXPLAIN_TENSORS}, &unused);
    char *text = parcel_open(file, LIST_BYTES_LIMIT, &size);
    json_t *tensors = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return tensors;
}

/* It is mapped read-only, so nothing here can change the program's memory. */
static bool map(struct client_buffer *buffer, int device)
{
    const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                                    CU_MEM_ACCESS_FLAGS_PROT_READ};
    size_t bytes = buffer->place.device_bytes;
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;
    if (gpu.cuMemImportFromShareableHandle(&memory, (void *)(intptr_t)buffer->file,
                                           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR))
        return false;
    if (gpu.cuMemAddressReserve(&address, bytes, 0, 0, 0) == CUDA_SUCCESS)
        buffer->mapping = address;
    bool mapped = buffer->mapping && !gpu.cuMemMap(address, bytes, 0, memory, 0) &&
                  !gpu.cuMemSetAccess(address, bytes, &access, 1);
    gpu.cuMemRelease(memory);
    return mapped;
}

bool client_open(struct client_buffer *buffer, const struct record_allocation *which, int device)
{
    *buffer = (struct client_buffer){0};
    buffer->file = ask((struct explain_question){.topic = EXPLAIN_MEMORY,
                                                 .id = which->id,
                                                 .address = which->address},
                       &buffer->place);
    return buffer->file >= 0 && (!buffer->place.device_bytes || map(buffer, device));
}

void client_close(struct client_buffer *buffer)
{
    if (buffer->mapping) {
        gpu.cuMemUnmap(buffer->mapping, buffer->place.device_bytes);
        gpu.cuMemAddressFree(buffer->mapping, buffer->place.device_bytes);
    }
    if (buffer->file >= 0)
        close(buffer->file);
}

bool client_read(void *buffer, uint64_t offset, void *bytes, size_t size)
{
    const struct client_buffer *source = buffer;
    offset += source->place.offset;
    return source->mapping ? !gpu.cuMemcpyDtoH_v2(bytes, source->mapping + offset, size)
                           : pread(source->file, bytes, size, (off_t)offset) == (ssize_t)size;
}

bool client_send_result(const json_t *result)
{
    const struct explain_question last = {.topic = EXPLAIN_RESULT};
    char *text = words_need(json_dumps(result, JSON_COMPACT));
    int file = parcel_make(text, strlen(text));
    free(text);
    bool sent = file >= 0 && descriptor_send(CONNECTION, &last, sizeof last, file);
    if (file >= 0)
        close(file);
    return sent;
}
