#include "native/random_computation.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <random>

#include "support/programs.h"
#include "tensor/word_elements.h"

namespace sluice::native {
namespace {

using text::each;

struct Call {
  const char* kernel;
  int arity;
};

const std::vector<Call> kOnNumbers{{"add", 2}, {"add", 2}, {"sub", 2}, {"mul", 2},  {"neg", 1},
                                   {"min", 2}, {"max", 2}, {"abs", 1}, {"relu", 1}, {"sign", 1}};
const std::vector<Call> kOnFloats{{"div", 2},  {"sqrt", 1},  {"reciprocal", 1}, {"floor", 1},
                                  {"ceil", 1}, {"round", 1}, {"div", 2}};
const std::vector<Call> kFunctions{{"mod", 2},  {"pow", 2},  {"sin", 1},        {"exp", 1},
                                   {"tanh", 1}, {"gelu", 1}, {"leaky_relu", 1}, {"relu_grad", 2}};
const std::vector<const char*> kComparisons{"equal",      "not_equal", "less",
                                            "less_equal", "greater",   "greater_equal"};

class Writer {
 public:
  explicit Writer(uint64_t seed) : random_(seed), risks_failure_(seed % 3 == 0) {
    // With few dtypes, each has more variables than there are registers.
    const size_t kinds = pick<size_t>({1, 2, 3, 8});
    while (dtypes_.size() < kinds) {
      const DType dtype = one_in(2) ? pick({DType::kFloat32, DType::kFloat64, DType::kInt64})
                                    : kDTypes[below(kDTypes.size())];
      if (is_number(dtype) && std::ranges::count(dtypes_, dtype) == 0) dtypes_.push_back(dtype);
    }
    scalars_each_ = 3 + below(20 / kinds + 1);
    length_ = pick({1, 2, 3, 4, 7, 8, 13, 16, 31, 64, 300, 1100});
  }

  Computation write() {
    std::string ports;
    for (const DType dtype : dtypes_) ports += declare(dtype);
    ports += declare(DType::kBool);
    const std::string start = text::set("at", "0") + text::set("across", "0");
    std::string others;
    for (; callees_ < 2; ++callees_) {
      others += text::block(fmt::format("f{}", callees_), ports + start + statements(1));
    }
    const std::string main = ports + start + loop(3) + statements(2) + loop(2);
    return {text::block("main", main) + others, std::move(feeds_)};
  }

 private:
  static constexpr int kTensorsEach = 4;
  static constexpr int kRows = 3;

  size_t below(size_t bound) { return random_() % bound; }
  bool one_in(size_t bound) { return below(bound) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  bool takes_a_risk() { return risks_failure_ && one_in(6); }

  Word any_word(DType dtype) {
    using Integers = std::numeric_limits<int64_t>;
    if (!is_float(dtype)) {
      const int64_t edge = pick<int64_t>({0, 1, -1, 127, -128, 255, INT32_MAX, INT32_MIN,
                                          int64_t{1} << 32, Integers::max(), Integers::min()});
      const auto plain = static_cast<int64_t>(random_()) >> below(64);
      return cast_word({.integer = one_in(3) ? edge : plain}, false, dtype);
    }
    const double edge = pick<double>({0.0, -0.0, 0.5, -2.5, 255.5, 1e-40, 5e-324, 3e9, 0x1p63,
                                      -0x1p63, 1e300, INFINITY, -INFINITY, NAN});
    const double plain = std::normal_distribution<double>(0, 10)(random_);
    return cast_word({.real = one_in(6) ? edge : plain}, true, dtype);
  }

  std::string port(const std::string& name, DType dtype, const Shape& shape) {
    Tensor value = Tensor::zeros(dtype, shape);
    for (int64_t i = 0; i < value.count(); ++i) {
      store_word(any_word(dtype), dtype, writable_elements(value) + i * element_bytes(dtype));
    }
    feeds_[name] = value;
    names_.push_back(name);
    std::string type = fmt::format("dtype: {}", to_string(dtype));
    for (const int64_t size : shape) type += fmt::format(" shape: {}", one_in(2) ? size : -1);
    return text::param(name, type) + text::result(name, type);
  }

  static std::string name(char kind, DType dtype, size_t number) {
    return fmt::format("{}{}_{}", kind, static_cast<int>(dtype), number);
  }
  std::string declare(DType dtype) {
    std::string ports = port(name('m', dtype, 0), dtype, {kRows, length_});
    ports += port(name('c', dtype, 0), dtype, {kRows, kRows, length_});
    for (size_t i = 0; i < scalars_each_; ++i) ports += port(name('s', dtype, i), dtype, {});
    for (int i = 0; i < kTensorsEach; ++i) ports += port(name('v', dtype, i), dtype, {length_});
    return ports;
  }

  std::string scalar(DType dtype) { return name('s', dtype, below(scalars_each_)); }
  std::string vector(DType dtype) { return name('v', dtype, below(kTensorsEach)); }
  std::string temporary() { return fmt::format("t{}", temporaries_++); }
  std::string literal(DType dtype) {
    if (dtype == DType::kBool) return pick({"true", "false"});
    if (is_float(dtype)) return pick({"0.0", "-0.0", "1.0", "-1.5", "0.1", "100.0"});
    return std::to_string(any_word(dtype).integer);
  }
  std::string operand(DType dtype) { return one_in(4) ? literal(dtype) : scalar(dtype); }

  static std::string let(const std::string& out, const std::string& kernel,
                         const std::vector<std::string>& args, const std::string& more = "") {
    std::string fields = each("type", {kernel}) + each("out", {out});
    for (const std::string& arg : args) fields += each("args", {arg});
    return text::op("kernel", fields + more);
  }
  static std::string attribute(const std::string& key, const std::string& value) {
    return fmt::format(" attrs {{ key: \"{}\" value {{ {} }} }}", key, value);
  }
  static std::string cast(const std::string& out, const std::string& x, DType dtype) {
    return let(out, "cast", {x}, attribute("to", fmt::format("dtype: {}", to_string(dtype))));
  }

  // One operand is `x`, and the others come from `other`.
  std::string arithmetic(const std::string& out, DType dtype, const std::string& x,
                         const std::function<std::string()>& other) {
    if (one_in(10)) return let(out, "clip", {x, operand(dtype), operand(dtype)});
    if (one_in(8)) {
      const std::string test = temporary(), both = temporary();
      std::string ops = let(test, pick(kComparisons), {x, other()});
      ops += is_float(dtype) && one_in(2) ? let(both, "is_nan", {x})
                                          : let(both, "logical_not", {test});
      ops += let(both, pick({"logical_and", "logical_or", "equal"}), {both, test});
      return ops + let(out, "where", {pick({test, both}), x, other()});
    }
    const Call call =
        !is_float(dtype) || one_in(2) ? pick(kOnNumbers) : pick(one_in(4) ? kFunctions : kOnFloats);
    std::vector<std::string> args{x};
    if (call.arity == 2) args.insert(args.begin() + below(2), other());
    return let(out, call.kernel, args);
  }

  std::string division(DType dtype) {
    const std::string kernel = pick({"div", "mod"});
    if (one_in(2)) {
      const std::string divisor = literal(dtype);
      return let(scalar(dtype), kernel, {scalar(dtype), divisor == "0" ? "7" : divisor});
    }
    if (takes_a_risk()) return let(scalar(dtype), kernel, {scalar(dtype), scalar(dtype)});
    if (one_in(8)) {
      return let(scalar(dtype), kernel, {scalar(dtype), scalar(dtype)},
                 each("ok", {scalar(DType::kBool)}));
    }
    const std::string divisor = scalar(dtype), is_zero = temporary(), safe = temporary();
    return let(is_zero, "equal", {divisor, "0"}) + let(safe, "where", {is_zero, "3", divisor}) +
           let(scalar(dtype), kernel, {scalar(dtype), safe});
  }

  // Sets `index` to a number that names one of `size` elements, from either end.
  std::string choose_index(const std::string& index, int64_t size) {
    const std::string ops = cast(index, scalar(pick(dtypes_)), DType::kInt64);
    return ops + let(index, "mod", {index, std::to_string(takes_a_risk() ? 3 * size : size)});
  }

  std::string element_access(DType dtype) {
    const std::string reduction =
        dtype == DType::kBool ? "none" : pick({"none", "none", "add", "max", "mul"});
    const std::string how = attribute("reduction", fmt::format("strings: \"{}\"", reduction));
    // From the whole tensor down to a vector.
    std::vector<std::string> parts{pick({vector(dtype), name('m', dtype, 0), name('c', dtype, 0)})};
    std::vector<std::string> indices;
    std::string ops = choose_index("at", length_) + choose_index("across", kRows);
    for (int rows = parts[0][0] == 'v' ? 0 : parts[0][0] == 'm' ? 1 : 2; rows > 0; --rows) {
      indices.emplace_back(pick({"across", "across", "1", "-1"}));
      parts.push_back(temporary());
      ops += let(parts.back(), "gather", {parts[parts.size() - 2], indices.back()});
    }
    const std::string at = pick({"at", "at", "at", "0", "-1"});
    if (!one_in(3)) ops += let(scalar(dtype), "gather", {parts.back(), at});
    if (one_in(3)) return ops;
    ops += let(parts.back(), "scatter_slices", {parts.back(), at, operand(dtype)}, how);
    for (size_t i = indices.size(); i > 0; --i) {
      const std::string index = one_in(8) ? "0" : indices[i - 1];
      ops += let(parts[i - 1], "scatter_slices", {parts[i - 1], index, parts[i]});
    }
    return ops;
  }

  std::string chain(DType dtype) {
    std::vector<std::string> made{vector(dtype)};
    std::string ops;
    const auto other = [&] {
      return one_in(2) ? operand(dtype) : pick({vector(dtype), pick(made)});
    };
    for (size_t steps = 1 + below(6); steps > 0; --steps) {
      const std::string out = steps == 1 || one_in(4) ? vector(dtype) : temporary();
      ops += arithmetic(out, dtype, made.back(), other);
      made.push_back(out);
    }
    return ops;
  }

  std::string on_tensors(DType dtype) {
    const std::string x = vector(dtype), number = temporary();
    switch (below(11)) {
      case 0:
        return let(scalar(dtype),
                   pick({"reduce_sum", "reduce_max", "reduce_min",
                         is_float(dtype) ? "reduce_mean" : "reduce_prod"}),
                   {x});
      case 1:
        return let(number, "add", {std::to_string(length_), takes_a_risk() ? "1" : "0"}) +
               let(x, "fill", {scalar(dtype), number});
      case 2:
        return let(number, "size", {name('m', dtype, 0)},
                   one_in(2) ? attribute("axis", "ints: 1") : "") +
               cast(scalar(dtype), number, dtype);
      case 3:
        return text::set(vector(dtype), x);
      case 5:
        // If it is long, this makes it a view.
        return let(number, "concat", {vector(dtype), x}) +
               let(x, "slice", {number, std::to_string(length_), std::to_string(2 * length_)});
      case 6:
        return let(number, "sequence_construct", {x}) +
               let(number, "sequence_insert", {number, vector(dtype)}) +
               let(number, "sequence_erase", {number}) +
               let(number, "sequence_insert", {number, vector(dtype)}) +
               let(x, "sequence_at", {number, pick({"0", "-1"})});
      case 4:
        return cast(x, vector(pick(dtypes_)), dtype);
      default:
        return chain(dtype);
    }
  }

  std::string statement(int depth) {
    const DType dtype = pick(dtypes_), flag = DType::kBool;
    const size_t choice = below(depth > 0 ? 25 : 20);
    if (choice < 8) {
      return arithmetic(scalar(dtype), dtype, scalar(dtype), [&] { return operand(dtype); });
    }
    if (choice < 10 && is_integer(dtype)) return division(dtype);
    if (choice < 11) return let(scalar(flag), pick(kComparisons), {scalar(dtype), operand(dtype)});
    if (choice < 13) {
      const DType to = one_in(6) ? flag : dtype;
      return cast(scalar(to), scalar(one_in(6) ? flag : pick(dtypes_)), to);
    }
    if (choice < 15) return element_access(one_in(8) ? flag : dtype);
    if (choice < 17) return on_tensors(dtype);
    if (choice < 18) return text::set(scalar(dtype), operand(dtype));
    if (choice < 19) return text::print({scalar(dtype)});
    if (choice < 20) return jump();
    if (choice < 22) return branch(depth);
    if (choice < 23) return messages(dtype, depth);
    if (one_in(3)) return contained(depth);
    return one_in(4) && callees_ > 0 ? call() : loop(depth);
  }

  // Every variable is a result, so each shows what a failure left in it.
  std::string contained(int depth) {
    const bool outer_risks = std::exchange(risks_failure_, true);
    std::string inside = statements(depth - 1);
    const std::string flag = temporary(), quotient = temporary();
    inside += cast(flag, scalar(DType::kBool), DType::kInt64) + let(quotient, "div", {"1", flag});
    inside += statements(depth - 1);
    risks_failure_ = outer_risks;
    return text::contain(inside) + text::print({"ok", "why"});
  }

  // Through a channel of its own, which is closed by the end.
  std::string messages(DType dtype, int depth) {
    const bool of_vectors = one_in(3);
    const auto variable = [&] { return of_vectors ? vector(dtype) : scalar(dtype); };
    const std::string line = temporary(), sent = temporary();
    const std::string type =
        fmt::format("dtype: {}{}", to_string(dtype), of_vectors ? " shape: -1" : "");
    std::string fill = text::set(sent, variable());
    fill += text::send(line, {sent}, one_in(2) ? "is_copy: true" : "") + statement(0);
    std::string ops = text::create(line, 6, type);
    ops += text::op("for_loop", each("count", {"6"}) + " " + fill) + text::close(line);
    if (!of_vectors && one_in(2))
      ops += text::recv(line, {scalar(dtype)}, each("ok", {scalar(DType::kBool)}));
    const std::string received = variable();
    return ops + text::drain(line, {received}, statements(depth - 1));
  }

  std::string jump() {
    if (loops_ == 0 || one_in(2)) return text::print({scalar(pick(dtypes_))});
    return text::if_else(scalar(DType::kBool), text::jump(pick({"BREAK", "CONTINUE"})));
  }

  std::string branch(int depth) {
    const auto side = [&](const std::string& field) {
      std::string ops;
      for (const std::string& op : split_ops(statements(depth - 1))) ops += field + op;
      return ops;
    };
    const std::string cond = scalar(DType::kBool), then_ops = side("then_");
    return text::op("if_else",
                    each("cond", {cond}) + " " + then_ops + (one_in(2) ? side("else_") : ""));
  }

  static std::vector<std::string> split_ops(const std::string& ops) {
    std::vector<std::string> parts{""};
    int open = 0;
    for (const char c : ops) {
      if (parts.back().empty() && c == '\n') continue;
      parts.back() += c;
      open += c == '{' ? 1 : c == '}' ? -1 : 0;
      if (c == '}' && open == 0) parts.emplace_back();
    }
    parts.pop_back();
    for (std::string& part : parts) part += '\n';
    return parts;
  }

  std::string loop(int depth) {
    const std::string turns = std::to_string(pick({0, 1, 3, 3, 5})), index = temporary();
    const DType dtype = pick(dtypes_);
    ++loops_;
    const std::string body = cast(scalar(dtype), index, dtype) + statements(depth - 1);
    --loops_;
    if (one_in(2))
      return text::op("for_loop", each("count", {turns}) + each("index", {index}) + " " + body);
    const std::string more = temporary();
    const std::string test = let(index, "add", {index, "1"}) + let(more, "less", {index, turns});
    return text::set(index, "0") + text::set(more, "true") +
           text::op("while_loop",
                    (one_in(2) ? each("cond", {more}) : "") + " " + test +
                        text::op("if_else", each("cond", {more}) + " else_" + text::jump("BREAK")) +
                        body);
  }

  std::string call() {
    std::string fields = each("block", {fmt::format("f{}", below(callees_))});
    for (const std::string& variable : names_)
      fields += each("args", {variable}) + each("out", {variable});
    return text::op("call", fields);
  }

  std::string statements(int depth) {
    std::string ops;
    for (size_t count = 1 + below(12); count > 0; --count) ops += statement(depth);
    return ops;
  }

  std::mt19937_64 random_;
  bool risks_failure_;
  std::vector<DType> dtypes_;
  size_t scalars_each_;
  int64_t length_;
  std::vector<std::string> names_;
  Feeds feeds_;
  int temporaries_ = 0;
  int loops_ = 0;
  int callees_ = 0;
};

}  // namespace

Computation random_computation(uint64_t seed) { return Writer(seed).write(); }

}  // namespace sluice::native
