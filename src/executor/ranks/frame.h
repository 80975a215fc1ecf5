// The messages between ranks, and their encoding. All ranks run the same program on the same kind
// of CPU.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tensor/body.h"

namespace sluice {

struct Frame {
  enum class Kind : uint8_t {
    kGreeting,  // A Fault in `number` and `text`, or else what all ranks must agree on in `values`.

    // From one end of a link to the other.
    kOpen,     // Its capacity is `number`.
    kMessage,  // `values`
    kCredit,   // `number` more messages have been received.
    kClose,    // From the sender: follows the last message. From the receiver: asks to close.
    kDropped,  // Nothing holds the end any more.

    // Within a collective.
    kPart,     // The op as `text` describes it, and the `values` that the receiver needs.
    kReduced,  // This rank's slices of an all-reduce's large results.

    kReturned,  // All of the rank's blocks have ended without failure.
    kEnd,       // A run's last frame. `number` and `text` hold the Fault, if it began here.
  };

  Kind kind;
  std::string name;    // Of the link or the collective.
  int64_t turn = 0;    // How many of that name came before it.
  bool sends = false;  // Whether it is from a link's sending end.
  int64_t number = 0;
  std::string text;
  std::vector<Value> values;  // Tensors and lists of them.
};

// Frames that travel as one message. The elements of large tensors are not copied into it; they
// follow it, sent directly from buffer to buffer.
struct Parcel {
  // Throws Error, having changed nothing, if the frame is too large for one message.
  void add(const Frame& frame);
  // Fills `large` with the frames' tensors whose elements are yet to come.
  std::vector<Frame> unpack(BufferPool* pool);

  std::vector<std::byte> bytes;
  std::vector<Tensor> large;
};

}  // namespace sluice
