#include "fluid/parameters.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "tensor/body.h"

namespace sluice::fluid {
namespace {

// Records lie back to back, with no names. Every length is checked against what is left of the
// file before anything is allocated for it.
class RecordReader {
 public:
  RecordReader(std::string_view bytes, std::string_view file) : rest_(bytes), file_(file) {}

  Tensor read(const std::string& name, const TensorType& declared) {
    last_ = name;
    try {
      skip_header();
      const TensorType stored = TensorType::parse(take(number<uint32_t>()));
      const auto fits = [](int64_t size, int64_t wanted) {
        return size >= 0 && (size == wanted || wanted < 0);
      };
      if (stored.element != declared.element ||
          !std::ranges::equal(stored.sizes, declared.sizes, fits)) {
        fail("the file holds {}, but the model declares {}", describe(stored), describe(declared));
      }
      return read_elements(stored);
    } catch (const Error& error) {
      fail<InvalidInput>("{}: parameter {}: {}", file_, quote(name), error.what());
    }
  }

  void expect_end() const {
    if (rest_.empty()) return;
    fail<InvalidInput>("{}: the file goes on for {} after {}", file_, counted(rest_.size(), "byte"),
                       last_ ? "the parameter " + quote(*last_) : "a model with no parameters");
  }

 private:
  std::string_view take(uint64_t bytes) {
    if (bytes > rest_.size()) {
      fail("the file is cut short: {} of the next {} bytes are there", rest_.size(), bytes);
    }
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T number() {
    T value;
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  void expect_version() {
    if (number<uint32_t>() != 0) fail("it is not a saved tensor of version 0");
  }

  // No supported op uses the sequence offsets (LoD), so they are skipped.
  void skip_header() {
    expect_version();
    for (auto levels = number<uint64_t>(); levels > 0; --levels) take(number<uint64_t>());
    expect_version();
  }

  Tensor read_elements(const TensorType& type) {
    const Shape shape(type.sizes);
    const uint64_t size = element_size(type.element);
    if (size == 0) fail("its elements are of the unknown {}", element_name(type.element));
    const std::string_view data = take(checked_bytes(DType::kUint8, shape) * size);
    const std::optional<DType> dtype = dtype_of(type.element);
    if (!dtype) return {};
    if (dtype == DType::kBool && std::ranges::any_of(data, [](char c) { return (c & ~1) != 0; })) {
      fail("it holds a BOOL that is neither 0 nor 1");
    }
    Tensor tensor = uninitialized(*dtype, shape);
    std::ranges::copy(data, writable_elements<char>(tensor));
    return tensor;
  }

  std::string_view rest_;
  std::string_view file_;
  std::optional<std::string> last_;
};

}  // namespace

Tensor read_separate(std::string_view bytes, std::string_view file, const Model& model,
                     const std::string& name) {
  RecordReader reader(bytes, file);
  Tensor tensor = reader.read(name, model.variables.at(name).type);
  reader.expect_end();
  return tensor;
}

Parameters read_combined(std::string_view bytes, std::string_view file, const Model& model) {
  RecordReader reader(bytes, file);
  Parameters parameters;
  for (const auto& [name, variable] : model.variables) {
    if (!variable.is_saved) continue;
    if (!variable.is_tensor) {
      fail<InvalidInput>("{}: parameter {}: it is not a dense tensor", file, quote(name));
    }
    parameters[name] = reader.read(name, variable.type);
  }
  reader.expect_end();
  return parameters;
}

}  // namespace sluice::fluid
