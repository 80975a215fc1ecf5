// Fields of JSON lines, and making lines of JSON and CSV.
#include <cmath>

#include "base/text.h"
#include "io/csv/writer.h"
#include "io/json_line.h"
#include "io/number.h"
#include "kernels/shape/axes.h"
#include "kernels/text/common.h"
#include "tensor/number_text.h"

namespace sluice::strings {
namespace {

using JsonKind = json_line::Field::Kind;

constexpr int64_t kJsonWorkPerByte = 16;

bool is_absent(const json_line::Field& field) {
  return field.kind == JsonKind::kMissing || field.kind == JsonKind::kNull;
}

// The field that a call names, in each of its lines.
class JsonLines {
 public:
  explicit JsonLines(const KernelContext& context)
      : name_(context.text(1)), path_(json_line::parse_path(name_)) {}

  json_line::Field find(const Broadcast& in, int64_t i, bool may_be_absent) const {
    json_line::Field field;
    try {
      field = json_line::find(in.at(0, i), path_);
    } catch (const Error& error) {
      fail("{}{}", place_in(in.shape(), i), error.what());
    }
    if (may_be_absent || !is_absent(field)) return field;
    refuse(in, i,
           fmt::format("it is {}; the attribute optional allows that",
                       field.kind == JsonKind::kNull ? "null" : "missing"));
  }

  template <class T>
  T number(const Broadcast& in, int64_t i, bool may_be_absent) const {
    const json_line::Field field = find(in, i, may_be_absent);
    T value{};
    if (is_absent(field)) return value;
    if (field.kind != (std::same_as<T, bool> ? JsonKind::kBool : JsonKind::kNumber)) {
      const char* found = field.kind == JsonKind::kString   ? "a string"
                          : field.kind == JsonKind::kNumber ? "a number"
                          : field.kind == JsonKind::kBool   ? "true or false"
                                                            : "an object or array";
      refuse(in, i, fmt::format("it is {}, but {} is asked for", found, to_string(kDTypeOf<T>)));
    }
    const Parsed parsed = parse_value(field.text, value);
    if (parsed != Parsed::kOk) refuse(in, i, explain(parsed, field.text, kDTypeOf<T>));
    return value;
  }

 private:
  [[noreturn]] void refuse(const Broadcast& in, int64_t i, std::string_view cause) const {
    fail("{}the field {}: {}", place_in(in.shape(), i), quote(name_), cause);
  }

  const std::string& name_;
  std::vector<std::string> path_;
};

void read_json_fields(KernelContext& context) {
  const JsonLines lines(context);
  const bool optional = context.attrs().flag("optional");
  if (const DType dtype = context.attrs().dtype("dtype"); dtype != DType::kString) {
    return visit_plain(dtype, [&]<class T>() {
      compute_each<T>(
          context, [&](const Broadcast& in, int64_t i) { return lines.number<T>(in, i, optional); },
          kJsonWorkPerByte);
    });
  }
  const auto write = [&](const Broadcast& in, int64_t i, TextResult& out) {
    const json_line::Field field = lines.find(in, i, optional);
    if (!is_absent(field)) out.append(i, field.text);
  };
  write_each(context, write, kJsonWorkPerByte);
}

void look_for_json_fields(KernelContext& context) {
  const JsonLines lines(context);
  compute_each<bool>(
      context, [&](const Broadcast& in, int64_t i) { return !is_absent(lines.find(in, i, true)); },
      kJsonWorkPerByte);
}

// Merges a column's shape into `lines`, the result's shape: a scalar if all columns are scalars,
// and otherwise a vector.
void include_column(Shape& lines, const Shape& column) {
  if (column.rank() == 0) return;
  if (lines.rank() == 1 && !sizes_match(lines[0], column[0])) {
    fail("one value has {}, but another has {}", counted(lines[0], "row"), column[0]);
  }
  if (lines.rank() == 0 || lines[0] < 0) lines = {column[0]};
}

std::vector<Type> infer_lines(const InferContext& context) {
  Shape lines;
  for (const Type& arg : context.args) include_column(lines, arg.shape());
  return {Type(DType::kString, lines)};
}

void write_rows(KernelContext& context, FunctionRef<void(std::string& line, int64_t row)> write) {
  Shape lines;
  for (int i = 0; i < context.arg_count(); ++i) include_column(lines, context.arg(i).shape());
  TextResult result(context, lines);
  for (int64_t row = 0, rows = lines.count(); row < rows; ++row) {
    write(result[row], row);
    result.count(result[row].size());
  }
  context.set(0, result.finish());
}

template <class T>
void append_json(std::string& out, const T*& next, const Shape& shape, int axis) {
  if (axis < shape.rank()) {
    out += '[';
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (i > 0) out += ',';
      append_json(out, next, shape, axis + 1);
    }
    out += ']';
  } else if constexpr (std::same_as<T, std::string>) {
    json_line::append_string(out, *next++);
  } else if constexpr (std::same_as<T, bool>) {
    out += *next++ ? "true" : "false";
  } else {
    const T value = *next++;
    std::isfinite(static_cast<double>(value)) ? append_number(out, value) : void(out += "null");
  }
}

std::vector<Type> infer_json_lines(const InferContext& context) {
  if (context.args.size() % 2 != 0) fail("it takes a value after each name");
  for (size_t i = 0; i < context.args.size(); i += 2) {
    if (context.args[i] == Type(DType::kString)) continue;
    fail("argument {} is a name, and must be a STRING scalar", i);
  }
  return infer_lines(context);
}

void make_json_lines(KernelContext& context) {
  write_rows(context, [&](std::string& line, int64_t row) {
    line += '{';
    for (int arg = 0; arg < context.arg_count(); arg += 2) {
      if (arg > 0) line += ',';
      json_line::append_string(line, context.text(arg));
      line += ':';
      const Tensor& values = context.arg(arg + 1);
      const Shape& shape = values.shape();
      visit_any(values.dtype(), [&]<class T>() {
        const T* next = elements<T>(values);
        if (shape.rank() > 0) next += row * (values.count() / shape[0]);
        append_json(line, next, shape, 1);
      });
    }
    line += '}';
  });
}

std::vector<Type> infer_csv_lines(const InferContext& context) {
  const std::string& separator = context.attrs.text("separator");
  if (separator.size() != 1 || separator.find_first_of(",;|\t ") != 0) {
    fail("the separator is a comma, semicolon, bar, tab or space, not {}", quote(separator));
  }
  for (const Type& arg : context.args) {
    if (arg.shape().rank() > 2) fail("a column is a scalar, a vector or a matrix");
  }
  return infer_lines(context);
}

void make_csv_lines(KernelContext& context) {
  const char separator = context.attrs().text("separator")[0];
  write_rows(context, [&](std::string& line, int64_t row) {
    for (int arg = 0; arg < context.arg_count(); ++arg) {
      csv::append_cells(line, context.arg(arg), row, separator);
    }
    if (!line.empty()) line.pop_back();
  });
}

}  // namespace

void add_record_kernels(Registry& registry) {
  const std::vector<Arg> lines_and_path{text_arg("lines"), {"path", Role::kText}};
  registry.add({
      .name = "json_field",
      .doc = "A field of each line of JSON, by its key or by a path such as `/user/tags/0`. One "
             "that is missing or null fails, or with `optional` gives zero.",
      .args = lines_and_path,
      .attrs = {{"dtype", AttributeKind::kDType, DType::kString},
                {"optional", AttributeKind::kInt, 0}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(context.attrs.dtype("dtype"), context.args[0].shape())};
      },
      .compute = read_json_fields,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "json_has",
      .doc = "Whether each line of JSON has the field, with a value other than null.",
      .args = lines_and_path,
      .infer = broadcast_as(DType::kBool),
      .compute = look_for_json_fields,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "json_line",
      .doc = "A JSON object, from names and values in turn. Scalars give one line; other values "
             "give a line for each index of their first axis.",
      .args = {{"name", Role::kText},
               {"value", Role::kTensor},
               {"more", Role::kTensor, Count::kMany}},
      .infer = infer_json_lines,
      .compute = make_json_lines,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "csv_line",
      .doc = "A CSV row, with text in quotes. Scalars give one line; vectors and matrices give a "
             "line for each of their rows.",
      .args = {{"column", Role::kTensor}, {"more", Role::kTensor, Count::kMany}},
      .attrs = {{"separator", AttributeKind::kString, ","}},
      .infer = infer_csv_lines,
      .compute = make_csv_lines,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::strings
