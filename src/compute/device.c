#include "compute/device.h"

#include <stdlib.h>

void device_close(Device *device) {
    if (device)
        pool_destroy(device->pool);
    free(device);
}
