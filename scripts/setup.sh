#!/usr/bin/env bash
# Installs the packages, builds nnc, puts Fashion-MNIST in data/, trains runs/demo and classifies image.jpg.
# It replaces no data, run or image that is already there, so it is safe to run again.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

show_and_run() {
    echo "+ $*" >&2
    "$@"
}

copy_fashion_mnist() {
    local file
    for file in /usr/share/datasets/fashion-mnist/*-ubyte.gz; do
        [[ -e data/${file##*/} ]] || { cp "$file" data/.copying && mv data/.copying "data/${file##*/}"; }
    done
    [[ -e data/classes.txt ]] ||
        printf '%s\n' T-shirt Trouser Pullover Dress Coat Sandal Shirt Sneaker Bag 'Ankle boot' >data/classes.txt
}

# The test split's third image, a pair of trousers. The file has a 16-byte header, then 28x28 bytes an image.
write_sample_jpeg() {
    {
        echo 'P5 28 28 255'
        head -c $((16 + 3 * 784)) <(zcat data/t10k-images-idx3-ubyte.gz 2>/dev/null) | tail -c 784
    } | cjpeg -quality 95 -outfile "$1"
}

install_packages "${BUILD_PACKAGES[@]}" "${LIBRARY_PACKAGES[@]}" libjpeg-turbo-progs dataset-fashion-mnist
show_and_run make -s -j"$(nproc)"
copy_fashion_mnist
[[ -e image.jpg ]] || write_sample_jpeg image.jpg
if [[ -e runs/demo/best.safetensors ]]; then
    echo "runs/demo is already trained" >&2
else
    show_and_run ./nnc train cfg/net.cfg data/ epochs=1 --out runs/demo
fi
show_and_run ./nnc predict runs/demo image.jpg
