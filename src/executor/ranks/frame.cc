#include "executor/ranks/frame.h"

#include <algorithm>

#include "base/fail.h"
#include "executor/ranks/transport.h"

namespace sluice {
namespace {

// Written in place of a dtype to mark a list.
constexpr int64_t kListMark = 0;

bool travels_apart(const Tensor& tensor) {
  constexpr size_t kMostCopied = 1024;
  return tensor.dtype() != DType::kString && byte_count(tensor) > kMostCopied;
}

class FrameWriter {
 public:
  explicit FrameWriter(Parcel& parcel) : parcel_(parcel) {}

  void frame(const Frame& frame) {
    number(static_cast<int64_t>(frame.kind));
    text(frame.name);
    number(frame.turn);
    number(frame.sends);
    number(frame.number);
    text(frame.text);
    values(frame.values);
  }

 private:
  void raw(const void* data, size_t size) {
    if (parcel_.bytes.size() + size > Transport::kMostBytes) {
      fail("the strings and list items of one message to another rank exceed the limit of {} GiB",
           Transport::kMostBytes >> 30);
    }
    const auto* first = static_cast<const std::byte*>(data);
    parcel_.bytes.insert(parcel_.bytes.end(), first, first + size);
  }
  void number(int64_t value) { raw(&value, sizeof(value)); }
  void text(const std::string& value) {
    number(std::ssize(value));
    raw(value.data(), value.size());
  }

  void values(std::span<const Value> all) {
    number(std::ssize(all));
    for (const Value& value : all) {
      const bool is_list = value.kind() == Type::Kind::kList;
      number(is_list ? kListMark : static_cast<int64_t>(value.tensor().dtype()));
      is_list ? values(value.items()) : tensor(value.tensor());
    }
  }

  void tensor(const Tensor& value) {
    number(value.shape().rank());
    for (const int64_t size : value.shape()) number(size);
    if (travels_apart(value)) {
      parcel_.large.push_back(value);
    } else if (value.dtype() == DType::kString) {
      for (const std::string& each : value.values<std::string>()) text(each);
    } else {
      raw(elements(value), byte_count(value));
    }
  }

  Parcel& parcel_;
};

class FrameReader {
 public:
  FrameReader(Parcel& parcel, BufferPool* pool)
      : rest_(parcel.bytes), large_(parcel.large), pool_(pool) {}

  bool at_end() const { return rest_.empty(); }

  // A braced list is evaluated in order.
  Frame frame() {
    return {static_cast<Frame::Kind>(number()),
            text(),
            number(),
            number() != 0,
            number(),
            text(),
            values()};
  }

 private:
  std::span<const std::byte> raw(size_t size) {
    if (size > rest_.size()) fail("a message from another rank is cut short");
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }
  int64_t number() {
    int64_t value = 0;
    std::ranges::copy(raw(sizeof(value)), reinterpret_cast<std::byte*>(&value));
    return value;
  }
  std::string text() {
    const std::span<const std::byte> bytes = raw(number());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::vector<Value> values() {
    std::vector<Value> all;
    for (int64_t left = number(); left > 0; --left) {
      const int64_t mark = number();
      all.push_back(mark == kListMark ? Value::list(values()) : tensor(static_cast<DType>(mark)));
    }
    return all;
  }

  Tensor tensor(DType dtype) {
    Shape shape;
    for (int64_t left = number(); left > 0; --left) shape.push_back(number());
    Tensor value = uninitialized(dtype, shape, pool_);
    if (travels_apart(value)) {
      large_.push_back(value);
    } else if (dtype == DType::kString) {
      for (std::string& each : value.mutable_values<std::string>()) each = text();
    } else {
      std::ranges::copy(raw(byte_count(value)), writable_elements(value));
    }
    return value;
  }

  std::span<const std::byte> rest_;
  std::vector<Tensor>& large_;
  BufferPool* pool_;
};

}  // namespace

void Parcel::add(const Frame& frame) {
  const size_t bytes_before = bytes.size();
  const size_t large_before = large.size();
  try {
    FrameWriter(*this).frame(frame);
  } catch (const std::exception&) {
    bytes.resize(bytes_before);
    large.resize(large_before);
    throw;
  }
}

std::vector<Frame> Parcel::unpack(BufferPool* pool) {
  std::vector<Frame> frames;
  for (FrameReader reader(*this, pool); !reader.at_end();) frames.push_back(reader.frame());
  return frames;
}

}  // namespace sluice
