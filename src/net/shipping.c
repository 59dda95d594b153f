#include "net/shipping.h"

#include "base/numbers.h"

enum { ALIGNMENT = 256 };

static Parcel *find_parcel(const Net *net, Buffer buffer) {
    Parcel *parcel = net->parcels;
    while (parcel->buffer != buffer)
        parcel++;
    return parcel;
}

static size_t twin_bytes(const Net *net) {
    const Parcel *last = net->parcel_count ? &net->parcels[net->parcel_count - 1] : nullptr;
    return last ? (size_t)round_up((int64_t)(last->offset + last->bytes), ALIGNMENT) : 0;
}

Buffer parcel_new(Net *net, size_t bytes, Cargo cargo) {
    if (bytes == 0)
        return NO_BUFFER;
    bool is_sent_ahead = cargo == CARGO_BATCH && net->mode == NET_TRAIN && net->device->accelerator;
    Parcel parcel = {arena_lasting(&net->arena, bytes), arena_lasting(&net->arena, is_sent_ahead ? bytes : 0),
                     bytes, twin_bytes(net), cargo};
    APPEND(net->parcels, net->parcel_count, parcel);
    return parcel.buffer;
}

void parcel_add_cargo(Net *net, Buffer buffer, Cargo cargo) {
    find_parcel(net, buffer)->cargo |= cargo;
}

bool parcels_reserve(Net *net, Error *error) {
    return !net->device->accelerator ||
           device_reserve(net->device, MEMORY_PINNED, &net->twins, twin_bytes(net), "the batch", error);
}

void *host_address(const Net *net, Buffer buffer) {
    if (!buffer || !net->twins.data)
        return arena_address(&net->arena, buffer);
    return (char *)net->twins.data + find_parcel(net, buffer)->offset;
}

static void ship(Net *net, unsigned cargo, void (*move)(Device *, Shipment)) {
    if (!net->device->accelerator || net->arena.rehearsing)
        return;
    for (const Parcel *parcel = net->parcels; parcel < net->parcels + net->parcel_count; parcel++)
        if (parcel->cargo & cargo)
            move(net->device, (Shipment){(char *)net->twins.data + parcel->offset,
                                         arena_address(&net->arena, parcel->buffer), parcel->bytes,
                                         arena_address(&net->arena, parcel->staging)});
    if (cargo & CARGO_VALUES)
        move(net->device, mirror_whole(&net->values));
    if (cargo & CARGO_GRADIENTS)
        move(net->device, mirror_whole(&net->gradients));
}

void net_send(Net *net, unsigned cargo) {
    ship(net, cargo, device_send);
}

void net_fetch(Net *net, unsigned cargo) {
    ship(net, cargo, device_fetch);
}

float *net_device_input(Net *net) {
    Buffer buffer = net->nodes[net->layers[net->inputs[0]].position].kept;
    find_parcel(net, buffer)->cargo &= ~(unsigned)CARGO_BATCH;
    return arena_address(&net->arena, buffer);
}
