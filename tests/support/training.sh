# shellcheck shell=bash
# A small data set and a net for it, in $DATA and $CFG. Source it after harness.sh.

# Writes COUNT noisy 8x8 pictures of each class: they are brighter at the top, or at the bottom.
make_pictures() {
    mkdir -p "$1"/{top,bottom}
    awk -v folder="$1" -v count="$2" 'BEGIN {
        for (n = 0; n < 2 * count; n++) {
            file = folder (n % 2 ? "/top/" : "/bottom/") n ".pgm"
            printf "P5 8 8 255\n" > file
            for (i = 0; i < 64; i++) {
                noise = (noise * 75 + 74 + count) % 65537
                printf "%c", 33 + noise % 60 + ((i < 32) == n % 2 ? 30 : 0) > file
            }
            close(file)
        }
    }'
}

DATA=$SCRATCH/pictures
CFG=$SCRATCH/small.cfg
make_pictures "$DATA" 50
cat >"$CFG" <<'END'
[net]
batch=16
epochs=4
validation=0.2
learning_rate=0.02
flip=1
shift=1
cutout=2

[convolutional]
batch_normalize=1
filters=8
size=3
pad=1
activation=relu

[convolutional]
name=hidden
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=relu

[dropout]
probability=0.2

[connected]
output=classes
activation=linear

[softmax]
END

expect_same_run() {
    for file in best.safetensors last.safetensors net.cfg metrics.jsonl; do
        expect_same_bytes "$1/$file" "$2/$file"
    done
}
