# shellcheck shell=bash
# A small classifier, an image for it, and a copy with two ops renamed to unsupported ones.
cp -r "$SOURCES/tests/released/fluid_model" model
cp -r model other
LC_ALL=C sed -i 's/hard_swish/logsigmoid/; s/batch_norm/group_norm/' other/net.pdmodel
echo 'func main() (image FLOAT32[1, 2, 4, 4]) { image = fill(0.5, 1, 2, 4, 4) }' > image.sl
sluice run image.sl --fetch image=image.npy > /dev/null
