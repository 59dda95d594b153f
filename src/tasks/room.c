#include "tasks/room.h"

#include "base/numbers.h"

constexpr size_t MOST_SPARE_BYTES = (size_t)1 << 30;

size_t room_left(const Device *device) {
    size_t bytes = device->accelerator->free_bytes();
    return bytes - MIN(bytes / 8, MOST_SPARE_BYTES);
}

/* Beyond the weights, which are there already. Training's plan and validation's take turns in one block. */
static bool measure(Net *net, NetMode mode, int batch, size_t *bytes, Error *error) {
    size_t weights = (size_t)net_parameters(net)->floats * sizeof(float), training = 0;
    if (!net_measure(net, NET_PREDICT, batch, bytes, error) ||
        (mode == NET_TRAIN && !net_measure(net, NET_TRAIN, batch, &training, error)))
        return false;
    *bytes = (mode == NET_TRAIN ? MAX(training, *bytes + weights) : *bytes) - weights;
    return true;
}

static bool fits(Net *net, NetMode mode, int batch, size_t room) {
    size_t bytes = 0;
    Error ignored;
    return measure(net, mode, batch, &bytes, &ignored) && bytes <= room;
}

/* The largest batch below `too_large` that fits, or 0. */
static int largest_batch(Net *net, NetMode mode, int too_large, size_t room) {
    int fitting = 0;
    while (too_large - fitting > 1) {
        int middle = fitting + (too_large - fitting) / 2;
        *(fits(net, mode, middle, room) ? &fitting : &too_large) = middle;
    }
    return fitting;
}

int room_for_prediction(Net *net, const Device *device, int wanted) {
    if (!device->accelerator || fits(net, NET_PREDICT, wanted, room_left(device)))
        return wanted;
    int fitting = largest_batch(net, NET_PREDICT, wanted, room_left(device));
    return MAX(fitting, 1);
}

bool room_check_training(Net *net, const Device *device, int batch, int subdivisions, Error *error) {
    if (!device->accelerator)
        return true;
    size_t room = room_left(device), bytes = 0;
    int pass = batch / subdivisions;
    if (!measure(net, NET_TRAIN, pass, &bytes, error))
        return false;
    if (bytes <= room)
        return true;
    error_set(error, (Place){},
              "training on %d samples at a time needs %.1f MiB of GPU memory, and %.1f are free", pass,
              (double)bytes / (1 << 20), (double)room / (1 << 20));
    int largest = largest_batch(net, NET_TRAIN, pass, room), part = largest;
    while (part > 0 && (batch % part != 0 || !fits(net, NET_TRAIN, part, room)))
        part--;
    if (part < 1)
        return FAIL(error, "%s; no batch fits, so use a smaller net or input, or --device cpu",
                    error->message);
    return FAIL(error, "%s; use subdivisions=%d, or batch=%d", error->message, batch / part,
                largest * subdivisions);
}
