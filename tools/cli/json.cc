#include "json.h"

#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "console.h"

namespace sluice::cli {
namespace {

// Writes JSON directly: a tree of values would need several times a tensor's memory, and would
// print a FLOAT32 with 17 digits.
class JsonWriter {
 public:
  void write(const std::optional<Results>& results, const std::optional<Stats>& stats) {
    text_ = "{";
    if (results) add_member("results", *results);
    if (stats) add_member("stats", *stats);
    write_output(text_ + "}\n");
  }

 private:
  template <class T>
  void add_member(const std::string& name, const T& value) {
    if (!text_.ends_with('{')) text_ += ", ";
    add_element(name);
    text_ += ": ";
    add_element(value);
  }

  void add_element(const Results& results) {
    text_ += '{';
    for (const auto& [name, value] : results) add_member(name, value);
    text_ += '}';
  }

  void add_element(const Stats& stats) {
    text_ += '{';
    add_member("elapsed_seconds", stats.elapsed.count());
    add_member("blocks", stats.blocks);
    add_member("channels", stats.channels);
    add_member("kernels", stats.kernels);
    add_member("kernel_totals", stats.kernel_totals);
    add_member("layers", stats.layers);
    add_member("contained_failures", stats.contained_failures);
    add_member("copying_sends", stats.copying_sends);
    add_member("real_copies", stats.real_copies);
    add_member("bottleneck", stats.bottleneck);
    text_ += '}';
  }

  template <class Row>
  void add_element(const std::vector<Row>& rows) {
    add_array(std::ssize(rows), [&](int64_t i) {
      text_ += '{';
      add_member("name", rows[i].name);
      add_columns(rows[i]);
      text_ += '}';
    });
  }

  void add_columns(const Stats::Block& block) {
    add_member("instances", block.instances);
    add_member("most_at_once", block.most_at_once);
    add_member("computing_seconds", block.computing.count());
    add_member("sending_seconds", block.sending.count());
    add_member("receiving_seconds", block.receiving.count());
    add_member("idle_seconds", block.idle.count());
  }

  void add_columns(const Stats::Channel& channel) {
    add_member("where", channel.where);
    add_member("instances", channel.instances);
    add_member("capacity", channel.capacity);
    add_member("messages", channel.messages);
    add_member("bytes", channel.bytes);
    add_member("mean_fill", channel.mean_fill);
  }

  void add_columns(const Stats::Kernel& kernel) {
    if (!kernel.where.empty()) add_member("where", kernel.where);
    add_member("calls", kernel.calls);
    add_member("seconds", kernel.time.count());
  }

  void add_columns(const Stats::Layer& layer) {
    add_member("calls", layer.calls);
    add_member("seconds", layer.time.count());
  }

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

  void add_element(const Value& value) {
    if (value.kind() == Type::Kind::kList) {
      add_array(std::ssize(value.items()), [&](int64_t i) { add_element(value.items()[i]); });
    } else if (value.kind() == Type::Kind::kTensor) {
      add_tensor(value.tensor(), std::type_identity<detail::Elements>());
    } else {
      add_element(to_string(value));
    }
  }

  template <class... T>
  void add_tensor(const Tensor& tensor, std::type_identity<std::tuple<T...>> /*elements*/) {
    (add_tensor_if<T>(tensor), ...);
  }

  template <class T>
  void add_tensor_if(const Tensor& tensor) {
    if (tensor.dtype() != kDTypeOf<T>) return;
    const T* next = tensor.values<T>().data();
    add_nested(next, tensor.shape(), 0);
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
    if constexpr (std::is_arithmetic_v<Number>) {
      std::array<char, 32> digits{};
      text_.append(digits.data(),
                   std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
    } else {
      text_ += to_string(Tensor(value));
    }
  }

  std::string text_;
};

}  // namespace

void print_json(const std::optional<Results>& results, const std::optional<Stats>& stats) {
  JsonWriter().write(results, stats);
}

}  // namespace sluice::cli
