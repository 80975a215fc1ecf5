# shellcheck shell=bash
# A program with 16 KiB of raw bytes, which is enough for a weights file.
echo "func main() UINT8[-1] { return UINT8[16384]{hex \"$(printf %032768d 1)\"} }" |
  sluice convert - model.pb
