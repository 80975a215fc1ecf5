// What one rank tells another, and its bytes. Both run the same program on the same kind of CPU.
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
    kClose,    // From the sender it follows the last message. From the receiver it asks for that.
    kDropped,  // Nothing holds the end any more.

    // Within a collective.
    kPart,     // The op as `text` describes it, and the `values` that the receiver needs.
    kReduced,  // This rank's slices of an all-reduce's large results.

    kReturned,  // The rank's blocks have all ended, and well.
    kEnd,       // The last of a run; with the Fault in `number` and `text` if it began here.
  };

  Kind kind;
  std::string name;    // Of the link or the collective.
  int64_t turn = 0;    // How many of that name came before it.
  bool sends = false;  // Whether it is from a link's sending end.
  int64_t number = 0;
  std::string text;
  std::vector<Value> values;  // Tensors and lists of them.
};

// Frames that travel as one message. The elements of all but small tensors are not copied into it,
// but follow it straight from one tensor's buffer to the other's.
struct Parcel {
  // Throws Error, having changed nothing, if the frame is too large for one message.
  void add(const Frame& frame);
  // Fills `large` with the frames' tensors whose elements are yet to come.
  std::vector<Frame> unpack(BufferPool* pool);

  std::vector<std::byte> bytes;
  std::vector<Tensor> large;
};

}  // namespace sluice
