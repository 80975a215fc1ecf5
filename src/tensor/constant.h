// A program's constants cache data that kernels derive from them, such as packed weights. The cache
// lives as long as the constant, and is shared by all threads.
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

// Whether the tensor lies in a mapped file so large that it should be read in place, never copied.
bool stays_in_file(const Tensor& tensor);
// Call after copying the tensor. If it lies in a mapped file, its pages are dropped from this
// process's memory until they are read again.
void release_pages(const Tensor& tensor);

// Returns the result of `make`, which must depend only on `tensor` and `form`. The result is cached
// for a constant, and recomputed for any other tensor.
Tensor prepared(const Tensor& tensor, std::string_view form, FunctionRef<Tensor()> make);

}  // namespace sluice
