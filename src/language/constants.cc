#include "language/constants.h"

#include <boost/algorithm/hex.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "io/number.h"
#include "program/descs.h"
#include "program/literal.h"
#include "program/spelling.h"
#include "sluice/error.h"
#include "tensor/dtype.h"

namespace sluice::language {
namespace {

using Form = Expression::Kind;

std::optional<int64_t> folded_integers(int64_t a, char symbol, int64_t b) {
  int64_t result = 0;
  if (symbol == '/' || symbol == '%') {
    if (b == 0 || (b == -1 && a == INT64_MIN)) return std::nullopt;
    return symbol == '/' ? a / b : a % b;
  }
  const bool overflows = symbol == '+'   ? __builtin_add_overflow(a, b, &result)
                         : symbol == '-' ? __builtin_sub_overflow(a, b, &result)
                                         : __builtin_mul_overflow(a, b, &result);
  return overflows ? std::nullopt : std::optional(result);
}

double folded_reals(double a, char symbol, double b) {
  if (symbol == '%') return std::fmod(a, b);
  if (symbol == '/') return a / b;
  return symbol == '*' ? a * b : a + (symbol == '+' ? b : -b);
}

bool is_single(const Expression& value) {
  return value.kind == Form::kLiteral || value.kind == Form::kString;
}

bool is_written_out(const Expression& value) {
  return is_single(value) ||
         (value.kind == Form::kArray && std::ranges::all_of(value.parts, is_written_out));
}

class ConstantReader {
 public:
  explicit ConstantReader(const Tokens& tokens) : tokens_(tokens) {}

  proto::TensorDesc run(const Expression& whole, proto::DType dtype) && {
    if (whole.kind == Form::kTensor) {
      desc_.set_dtype(whole.type->dtype());
      *desc_.mutable_shape() = whole.type->shape();
      for (const Expression& part : whole.parts) values_.push_back(&part);
    } else {
      const bool has_dtype = whole.kind == Form::kBuiltIn;
      const Expression& given = has_dtype ? whole.parts[0] : whole;
      for (const Expression* first = &given; first->kind == Form::kArray;) {
        desc_.add_shape(std::ssize(first->parts));
        if (first->parts.empty()) break;
        first = &first->parts.front();
      }
      flatten(given, 0);
      if (has_dtype) dtype = static_cast<proto::DType>(*dtype_spelled(whole.text));
      desc_.set_dtype(dtype == proto::DTYPE_UNSPECIFIED ? natural(whole) : dtype);
    }
    if (whole.kind == Form::kTensor && whole.text == "hex") {
      read_bytes(whole);
    } else {
      for (const Expression* value : values_) add(*value);
    }
    try {
      checked_type(desc_);
    } catch (const Error& error) {
      refuse(whole, error.what());
    }
    return std::move(desc_);
  }

 private:
  [[noreturn]] void refuse(const Expression& at, const std::string& cause) const {
    throw Mistake{tokens_.position_of(at.span), cause};
  }

  void flatten(const Expression& part, int axis) {
    const bool is_row = axis < desc_.shape_size();
    if (is_row != (part.kind == Form::kArray) ||
        (is_row && std::ssize(part.parts) != desc_.shape(axis))) {
      refuse(part, "the rows of a tensor must all be as long as the first");
    }
    if (!is_row) values_.push_back(&part);
    for (const Expression& inner : part.parts) flatten(inner, axis + 1);
  }

  proto::DType natural(const Expression& whole) const {
    if (values_.empty()) refuse(whole, "say what is empty: INT64([]), or make(list<INT64>)");
    if (values_[0]->kind == Form::kString) return proto::STRING;
    if (!is_number(*values_[0])) return proto::BOOL;
    const auto is_whole = [](const Expression* value) {
      return natural_dtype(value->text) == DType::kInt64;
    };
    return std::ranges::all_of(values_, is_whole) ? proto::INT64 : proto::FLOAT32;
  }

  void read_bytes(const Expression& whole) {
    if (values_.size() != 1 || values_[0]->kind != Form::kString) {
      refuse(whole, "hex takes one string");
    }
    try {
      desc_.set_raw(boost::algorithm::unhex(values_[0]->text));
    } catch (const boost::algorithm::hex_decode_error&) {
      refuse(*values_[0], "each byte is two hexadecimal digits");
    }
  }

  void add(const Expression& value) {
    const auto dtype = static_cast<DType>(desc_.dtype());
    if (!is_single(value)) refuse(value, "only literals go between these braces; use [a, b]");
    if ((value.kind == Form::kString) != (dtype == DType::kString)) {
      refuse(value, fmt::format("{} is needed here", to_string(dtype)));
    }
    visit_any(dtype, [&]<class T>() {
      if constexpr (std::same_as<T, std::string>) {
        desc_.add_strings(value.text);
      } else {
        T number{};
        const Parsed parsed = parse_value(value.text, number);
        if (parsed != Parsed::kOk) refuse(value, explain(parsed, value.text, dtype));
        if constexpr (FloatElement<T>) {
          desc_.add_floats(number);
        } else {
          desc_.add_ints(number);
        }
      }
    });
  }

  const Tokens& tokens_;
  proto::TensorDesc desc_;
  std::vector<const Expression*> values_;
};

}  // namespace

bool is_number(const Expression& expression) {
  return expression.kind == Form::kLiteral && natural_dtype(expression.text) != DType::kBool;
}

std::optional<int64_t> integer_of(const Expression& expression) {
  int64_t value = 0;
  if (!is_number(expression) || parse_all(expression.text, value) != std::errc{}) {
    return std::nullopt;
  }
  return value;
}

std::optional<std::string> folded(const Expression& left, std::string_view symbol,
                                  const Expression& right) {
  if (!is_number(left) || !is_number(right) || symbol.find_first_not_of("+-*/%") == 0) {
    return std::nullopt;
  }
  if (natural_dtype(left.text) == DType::kInt64 && natural_dtype(right.text) == DType::kInt64) {
    const std::optional<int64_t> a = integer_of(left);
    const std::optional<int64_t> b = integer_of(right);
    const auto result = a && b ? folded_integers(*a, symbol[0], *b) : std::nullopt;
    return result ? std::optional(std::to_string(*result)) : std::nullopt;
  }
  double a = 0;
  double b = 0;
  if (parse_all(left.text, a) != std::errc{} || parse_all(right.text, b) != std::errc{}) {
    return std::nullopt;
  }
  const double result = folded_reals(a, symbol[0], b);
  if (!std::isfinite(result)) return std::nullopt;
  const std::string text = fmt::format("{}", result);
  return natural_dtype(text) == DType::kInt64 ? text + ".0" : text;
}

bool is_constant(const Expression& expression) {
  if (expression.kind != Form::kBuiltIn) {
    return expression.kind == Form::kTensor || is_written_out(expression);
  }
  const std::optional<DType> dtype = dtype_spelled(expression.text);
  if (!dtype || expression.parts.size() != 1) return false;
  const Expression& given = expression.parts[0];
  const Expression* first = &given;
  while (first->kind == Form::kArray && !first->parts.empty()) first = &first->parts.front();
  // STRING(5) and INT64("5") convert.
  const bool converts = (first->kind == Form::kString) != (*dtype == DType::kString);
  return !(is_single(*first) && converts) && is_written_out(given);
}

proto::TensorDesc constant_of(const Expression& expression, const Tokens& tokens,
                              proto::DType dtype) {
  if (!is_constant(expression)) {
    throw Mistake{tokens.position_of(expression.span), "this value must be written out"};
  }
  return ConstantReader(tokens).run(expression, dtype);
}

proto::Attribute attribute_of(const Expression& expression, const Tokens& tokens) {
  proto::Attribute attribute;
  if (expression.kind == Form::kType) {
    attribute.set_dtype(expression.type->dtype());
    return attribute;
  }
  const std::span<const Expression> values =
      expression.kind == Form::kArray ? expression.parts : std::span(&expression, 1);
  const bool has_reals = std::ranges::any_of(values, [](const Expression& value) {
    return is_number(value) && natural_dtype(value.text) != DType::kInt64;
  });
  for (const Expression& value : values) {
    const auto refuse = [&](const std::string& cause) {
      throw Mistake{tokens.position_of(value.span), cause};
    };
    const auto read = [&]<class T>(T number) {
      const Parsed parsed = parse_value(value.text, number);
      if (parsed != Parsed::kOk) refuse(explain(parsed, value.text, kDTypeOf<T>));
      return number;
    };
    if (value.kind == Form::kType) {
      // As in `dtypes: [STRING, INT64]`.
      attribute.add_strings(proto::DType_Name(value.type->dtype()));
    } else if (value.kind == Form::kString) {
      attribute.add_strings(value.text);
    } else if (value.kind != Form::kLiteral) {
      refuse("a kernel's attribute is fixed: a number, a string, a dtype or a list of them");
    } else if (has_reals) {
      attribute.add_floats(read(0.0));
    } else {
      attribute.add_ints(read(int64_t{0}));
    }
  }
  return attribute;
}

}  // namespace sluice::language
