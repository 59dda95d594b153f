#include "compute/device.h"

#include "base/numbers.h"
#include "compute/backend.h"

#include <stdlib.h>

void device_close(Device *device) {
    if (device)
        pool_destroy(device->pool);
    free(device);
}

static bool is_ordinary(const Device *device, MemoryKind kind) {
    return !device->accelerator || kind == MEMORY_HOST;
}

bool device_reserve(Device *device, MemoryKind kind, Pages *pages, size_t bytes, const char *purpose,
                    Error *error) {
    if (is_ordinary(device, kind))
        return pages_reserve(pages, bytes, purpose, error);
    if (pages->data && bytes <= pages->bytes)
        return true;
    device_release(device, kind, pages);
    *pages = (Pages){device->accelerator->allocate(kind, MAX(bytes, 1)), bytes};
    return pages->data || FAIL(error, "not enough %s memory for %s (%zu MiB)",
                               kind == MEMORY_DEVICE ? "GPU" : "pinned", purpose, bytes >> 20);
}

void device_release(Device *device, MemoryKind kind, Pages *pages) {
    if (is_ordinary(device, kind))
        pages_release(pages);
    else if (pages->data)
        device->accelerator->free(kind, pages->data);
    *pages = (Pages){};
}

void device_send(Device *device, Shipment shipment) {
    if (device->accelerator && shipment.bytes > 0)
        device->accelerator->send(device, &shipment);
}

void device_fetch(Device *device, Shipment shipment) {
    if (device->accelerator && shipment.bytes > 0)
        device->accelerator->fetch(device, &shipment);
}

bool device_wait(Device *device, Error *error) {
    return !device->accelerator || device->accelerator->wait(device, error);
}

bool mirror_reserve(Device *device, Mirror *mirror, MemoryKind kind, size_t bytes, const char *purpose,
                    Error *error) {
    if (mirror->device.data && bytes == mirror->bytes)
        return true;
    mirror_release(device, mirror);
    *mirror = (Mirror){.bytes = bytes, .kind = kind};
    if (!device_reserve(device, kind, &mirror->host, bytes, purpose, error))
        return false;
    if (!device->accelerator) {
        mirror->device = mirror->host;
        return true;
    }
    if (!device_reserve(device, MEMORY_DEVICE, &mirror->device, bytes, purpose, error))
        return false;
    device->backend->clear(device, &(Clear){mirror->device.data, bytes});
    return true;
}

void mirror_release(Device *device, Mirror *mirror) {
    if (device->accelerator)
        device_release(device, MEMORY_DEVICE, &mirror->device);
    device_release(device, mirror->kind, &mirror->host);
    *mirror = (Mirror){};
}

void device_replay(Device *device, Recording *recording, QueueWork *queue, void *context) {
    if (device->accelerator)
        device->accelerator->replay(device, recording, queue, context);
    else
        queue(context);
}

void device_forget(Device *device, Recording *recording) {
    if (recording->graph)
        device->accelerator->forget(recording->graph);
    *recording = (Recording){};
}
