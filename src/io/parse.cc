#include "io/parse.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "base/text.h"
#include "io/csv/cells.h"
#include "io/number.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

Tensor tensor_from_words(const std::vector<std::string>& words, DType dtype, const Shape& shape) {
  if (dtype == DType::kString) return {shape, words};
  Tensor tensor = Tensor::zeros(dtype, shape);
  visit_plain(dtype, [&]<class T>() {
    T* next = tensor.mutable_values<T>().data();
    for (const std::string& word : words) {
      const Parsed parsed = parse_value(csv::trimmed(word), *next++);
      if (parsed != Parsed::kOk) fail("{}", explain(parsed, word, dtype));
    }
  });
  return tensor;
}

class BracketParser {
 public:
  explicit BracketParser(const std::string& text) : in_(text) {}

  Value whole(const Type& type) {
    Value value = type.is_tensor() ? tensor(type) : list(type.elements()[0]);
    if (!(in_ >> std::ws).eof()) fail("text follows the closing bracket");
    return value;
  }

 private:
  bool accept(char c) { return (in_ >> std::ws).peek() == c && in_.get() == c; }

  template <class ReadItem>
  int64_t items(ReadItem read_item) {
    if (!accept('[')) fail("expected an opening bracket, as in [[1, 2], [3, 4]]");
    int64_t count = 0;
    for (; !accept(']'); ++count) {
      if (count > 0 && !accept(',')) fail("expected a comma or a closing bracket");
      read_item();
    }
    return count;
  }

  std::string word() {
    std::string text;
    if ((in_ >> std::ws).peek() == '[') fail("there are more brackets than dimensions");
    if (in_.peek() == '"') {
      in_ >> std::quoted(text);
      return text;
    }
    while (in_.peek() != ',' && in_.peek() != ']' && in_.good())
      text += static_cast<char>(in_.get());
    return std::string(csv::trimmed(text));
  }

  // Sizes are -1 until they have been seen.
  void nested(int axis, Shape& shape, std::vector<std::string>& words) {
    if (axis == shape.rank()) return words.push_back(word());
    const int64_t size = items([&] { nested(axis + 1, shape, words); });
    if (shape[axis] >= 0 && shape[axis] != size) fail("the rows differ in length");
    shape[axis] = size;
  }

  Value tensor(const Type& type) {
    Shape shape = type.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = -1;
    std::vector<std::string> words;
    nested(0, shape, words);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] < 0) shape[axis] = std::max<int64_t>(type.shape()[axis], 0);
    }
    return tensor_from_words(words, type.dtype(), shape);
  }

  Value list(const Type& item) {
    std::vector<Value> values;
    items([&] { values.push_back(tensor(item)); });
    return Value::list(std::move(values));
  }

  std::istringstream in_;
};

}  // namespace

Value parse_text(std::string_view text, const Type& type) {
  const bool is_list = type.kind() == Type::Kind::kList;
  if (!(is_list ? type.elements()[0] : type).is_tensor())
    fail("only a C++ host can give it a value");
  if (type.is_scalar()) return tensor_from_words({std::string(text)}, type.dtype(), {});
  const bool bare = !csv::trimmed(text).starts_with('[');
  Value value = BracketParser(bare ? fmt::format("[{}]", text) : std::string(text)).whole(type);
  check_sizes(value, type);
  return value;
}

}  // namespace sluice
