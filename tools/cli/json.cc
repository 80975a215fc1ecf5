#include "json.h"

#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "console.h"

namespace sluice::cli {
namespace {

// A tree of JSON values would need several times a tensor's memory, and give a FLOAT32 17 digits.
class JsonWriter {
 public:
  void write(const Results& results) {
    text_ = "{\"results\": {";
    for (const auto& [name, value] : results) {
      if (!text_.ends_with('{')) text_ += ", ";
      add_element(name);
      text_ += ": ";
      add_value(value);
    }
    write_output(text_ + "}}\n");
  }

 private:
  template <class AddItem>
  void add_array(int64_t count, AddItem add_item) {
    constexpr size_t kFlushedBytes = size_t{1} << 16;
    text_ += '[';
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) text_ += ", ";
      add_item(i);
      if (text_.size() >= kFlushedBytes) write_output(std::exchange(text_, {}));
    }
    text_ += ']';
  }

  void add_value(const Value& value) {
    if (value.kind() == Type::Kind::kList) {
      add_array(std::ssize(value.items()), [&](int64_t i) { add_value(value.items()[i]); });
    } else if (value.kind() == Type::Kind::kTensor) {
      add_tensor<bool, uint8_t, int32_t, int64_t, float, double, std::string>(value.tensor());
    } else {
      add_element(to_string(value));
    }
  }

  template <class T, class... Others>
  void add_tensor(const Tensor& tensor) {
    if (tensor.dtype() == kDTypeOf<T>) {
      const T* next = tensor.values<T>().data();
      add_nested(next, tensor.shape(), 0);
    } else if constexpr (sizeof...(Others) > 0) {
      add_tensor<Others...>(tensor);
    }
  }

  template <class T>
  void add_nested(const T*& next, const Shape& shape, int axis) {
    if (axis == shape.rank()) return add_element(*next++);
    add_array(shape[axis], [&](int64_t) { add_nested(next, shape, axis + 1); });
  }

  void add_element(const std::string& text) {
    text_ += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  void add_element(bool value) { text_ += value ? "true" : "false"; }

  template <class Number>
  void add_element(Number value) {
    if (std::isnan(value)) return add_element(std::string("NaN"));
    if (std::isinf(value)) return add_element(std::string(value > 0 ? "Infinity" : "-Infinity"));
    std::array<char, 32> digits{};
    text_.append(digits.data(),
                 std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  }

  std::string text_;
};

}  // namespace

void print_json(const Results& results) { JsonWriter().write(results); }

}  // namespace sluice::cli
