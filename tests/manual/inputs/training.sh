# shellcheck shell=bash
# Eight images in the files of Fashion-MNIST, which keep the page's runs short.
mkdir fashion-mnist
python3 - <<'PYTHON'
import gzip, struct

for split in ("train", "t10k"):
    with gzip.open(f"fashion-mnist/{split}-images-idx3-ubyte.gz", "wb") as file:
        file.write(struct.pack(">4i", 0x803, 8, 28, 28) + bytes(i % 251 for i in range(8 * 784)))
    with gzip.open(f"fashion-mnist/{split}-labels-idx1-ubyte.gz", "wb") as file:
        file.write(struct.pack(">2i", 0x801, 8) + bytes(range(8)))
PYTHON
