// A program's constants remember what kernels work out from them, such as weights in the order that
// a loop reads them. That lasts as long as the constant does, and is shared by all threads.
#pragma once

#include <memory>
#include <string_view>

#include "base/function_ref.h"
#include "sluice/tensor.h"

namespace sluice {

// The same elements, which nothing will write to again.
Tensor as_constant(Tensor tensor);
bool is_constant(const Tensor& tensor);

// Owns elements that lie in a mapped file.
struct MappedStorage final : detail::Object {
  MappedStorage(std::shared_ptr<const void> mapping, int64_t file_bytes)
      : mapping(std::move(mapping)), file_bytes(file_bytes) {}

  std::shared_ptr<const void> mapping;
  int64_t file_bytes;
};

// Whether it lies in a mapped file so large that it should be read there, and never copied.
bool stays_in_file(const Tensor& tensor);
// After a copy has been made: if it lies in a mapped file, its pages leave this process's memory
// until they are read again.
void release_pages(const Tensor& tensor);

// The result of `make`, which must follow from `tensor` and `form` alone. For a constant it is
// kept, and for any other tensor made anew.
Tensor prepared(const Tensor& tensor, std::string_view form, FunctionRef<Tensor()> make);

}  // namespace sluice
