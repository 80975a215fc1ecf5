// Tensors, lists and channels between Python and a run. Every function needs the GIL.
#pragma once

#include "bindings.h"
#include "sluice/executor.h"

namespace sluice::python {

// What becomes of the memory of an array that goes to sluice.
enum class Taking {
  kBorrow,  // Used in place and never written. The caller waits meanwhile.
  kLock,    // As kBorrow, but the caller continues, so a NumPy array is made read-only.
  kCopy,
  kOwn,  // Taken over if the caller's reference is the only way to reach it, and else copied.
};

Tensor to_tensor(nb::handle object, Taking taking);
// `type` says whether a Python list is a list or a tensor. It may be null.
Value to_value(nb::handle object, const Type* type, Taking taking);
Feeds to_feeds(const Program& program, const std::string& entry, nb::handle feeds, Taking taking);

// Whether Python may write to an array that it gets. A writable array is a copy, unless sluice has
// no other use for the buffer.
enum class Giving {
  kWritable,
  kReadOnly,
  kViewIfLent,  // Read-only if the buffer is Python's own, and otherwise writable.
};

nb::object from_value(Value value, Giving giving);
// Returns None, one value or a tuple, as unpacked() does.
nb::any from_values(std::vector<Value> values, Giving giving);
nb::typed<nb::dict, nb::str, nb::any> from_results(Results results);

// Bytes that are not UTF-8 survive a round trip, as they do in os.fsdecode().
nb::str from_text(std::string_view text);

}  // namespace sluice::python
