// CSV tables by column, and readers that stream CSV, .npy and IDX files in bounded memory.
#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/array.h"
#include "io/csv/reader.h"
#include "io/formats.h"
#include "kernels/files/common.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

constexpr const char* kCsvReader = "csv_reader";
constexpr const char* kNpyReader = "npy_reader";

// A saved reader is its file's path, then INT64 numbers that begin with the file's size, then
// whatever else its kind needs. The snapshot, not the reader, checks whether the content has
// changed.
std::vector<Tensor> saved_reader(const InputFile& input, std::vector<int64_t> numbers) {
  if (input.stored_size() < 0) fail("{}: a reader of a pipe cannot be saved", input.name());
  numbers.insert(numbers.begin(), input.stored_size());
  return {input.name(), Tensor({std::ssize(numbers)}, numbers)};
}

// Clears the poll callback, which would outlive the kernel context that it refers to.
InputFile open_for_reader(const KernelContext& context) {
  InputFile input = open_for_kernel(context, joined_path(context));
  input.set_poll({});
  return input;
}

struct ReopenedFile {
  InputFile input;
  std::span<const int64_t> numbers;
};

ReopenedFile reopen(const std::vector<Tensor>& saved, size_t tensors, int64_t numbers) {
  if (saved.size() != tensors || saved[1].count() != numbers + 1) fail("a saved reader is damaged");
  const std::span<const int64_t> values = saved[1].values<int64_t>();
  InputFile input(saved[0].item<std::string>());
  if (input.stored_size() != values[0]) {
    input.refuse("the file has changed since its reader was saved");
  }
  return {std::move(input), values.subspan(1)};
}

// Lets reads be cancelled, but only while the calling kernel runs.
class PollScope {
 public:
  PollScope(InputFile& input, const KernelContext& context) : input_(input) {
    input.set_poll(stop_poll(context));
  }
  PollScope(const PollScope&) = delete;
  PollScope& operator=(const PollScope&) = delete;
  ~PollScope() { input_.set_poll({}); }

 private:
  InputFile& input_;
};

struct NpyResource final : Resource {
  explicit NpyResource(InputFile input) : reader(std::move(input)) {}

  std::vector<Tensor> save() const override {
    return saved_reader(reader.input(), {reader.next_row()});
  }

  static Value restore(const std::vector<Tensor>& saved) {
    ReopenedFile file = reopen(saved, 2, 1);
    Value value = make_resource<NpyResource>(std::move(file.input));
    static_cast<NpyResource*>(Access::object(value))->reader.skip_to_row(file.numbers[0]);
    return value;
  }

  ArrayReader reader;
};

struct CsvResource final : Resource {
  static constexpr int64_t kUnset = -1000;

  template <class OptionsOrState>
  CsvResource(InputFile input, const OptionsOrState& start) : reader(std::move(input), start) {}

  std::vector<Tensor> save() const override {
    const auto& [options, layout, offset, line, rows] = reader.state();
    auto number = [](auto option) { return option ? int64_t{*option} : kUnset; };
    std::vector<Tensor> saved =
        saved_reader(reader.input(),
                     {offset, line, rows, number(options.header),
                      layout ? layout->dialect.separator : number(options.separator),
                      number(options.decimal), options.skip_lines, options.missing_as_nan,
                      layout ? static_cast<int64_t>(layout->width) : kUnset, number(options.quotes),
                      number(options.aligned), layout && layout->holds_only_text});
    saved.push_back(text_vector(layout ? layout->names : std::vector<std::string>()));
    return saved;
  }

  static Value restore(const std::vector<Tensor>& saved) {
    // Release 1.0 saved only the first nine numbers, and always had quoting enabled.
    const bool is_short = saved.size() > 1 && saved[1].count() == 10;
    auto [input, stored] = reopen(saved, 3, is_short ? 9 : 12);
    std::vector<int64_t> numbers(stored.begin(), stored.end());
    if (is_short) numbers.insert(numbers.end(), {1, 0, 0});
    auto next = numbers.begin();
    csv::Reader::State state{.offset = *next++, .line = *next++, .rows = *next++};
    auto restore_option = [&](auto& option) {
      if (const int64_t number = *next++; number != kUnset) option = number;
    };
    restore_option(state.options.header);
    restore_option(state.options.separator);
    restore_option(state.options.decimal);
    state.options.skip_lines = *next++;
    state.options.missing_as_nan = *next++ != 0;
    const int64_t width = *next++;
    restore_option(state.options.quotes);
    restore_option(state.options.aligned);
    const bool holds_only_text = *next != 0;
    const std::span<const std::string> names = saved[2].values<std::string>();
    if (width != kUnset) {
      if (width < 1 || width > limits::kCsvRowBytes || !state.options.separator ||
          (!names.empty() && std::ssize(names) != width)) {
        fail("a saved reader is damaged");
      }
      state.layout = {{*state.options.separator, state.options.quotes.value_or(true)},
                      static_cast<size_t>(width),
                      {names.begin(), names.end()},
                      holds_only_text};
    }
    return make_resource<CsvResource>(std::move(input), state);
  }

  csv::Reader reader;
};

DType dtype_named(const std::string& name) {
  std::vector<std::string> known;
  for (const DType dtype : kDTypes) {
    if (known.emplace_back(to_string(dtype)) == name) return dtype;
  }
  fail("{} is not a dtype; use one of {}", quote(name), join(known));
}

// Each operand from `first` on picks columns for one result: a scalar name or position gives a
// vector, and a vector of them a matrix. With none, the one result is the whole table.
std::vector<Type> infer_columns(const InferContext& context, size_t first) {
  const std::span<const std::string> dtypes = context.attrs.texts("dtypes");
  const size_t results = std::max<size_t>(context.args.size() - first, 1);
  if (dtypes.size() != results) {
    fail("the attribute dtypes has {} for {}", counted(std::ssize(dtypes), "dtype"),
         counted(static_cast<int64_t>(results), "result"));
  }
  std::vector<Type> types;
  for (size_t i = 0; i < results; ++i) {
    const Type picked =
        first + i < context.args.size() ? context.args[first + i] : Type(DType::kString, {-1});
    const Shape& names = picked.shape();
    if (names.rank() > 1 || (picked.dtype() != DType::kString && picked.dtype() != DType::kInt64)) {
      fail("columns are picked by a scalar or vector of STRING names or INT64 positions, not {}",
           to_string(picked));
    }
    types.emplace_back(dtype_named(dtypes[i]), names.rank() == 0 ? Shape{-1} : Shape{-1, names[0]});
  }
  return types;
}

void read_columns(KernelContext& context, csv::Reader& reader, int first, int64_t most) {
  std::vector<csv::Selection> selections;
  for (const std::string& dtype : context.attrs().texts("dtypes")) {
    const int arg = first + static_cast<int>(selections.size());
    selections.push_back({.dtype = dtype_named(dtype)});
    if (arg >= context.arg_count()) continue;
    if (const Tensor& picked = context.arg(arg); picked.dtype() == DType::kString) {
      const std::span<const std::string> names = picked.values<std::string>();
      selections.back().names.emplace(names.begin(), names.end());
    } else {
      const std::span<const int64_t> positions = picked.values<int64_t>();
      selections.back().positions.emplace(positions.begin(), positions.end());
    }
  }
  const std::vector<Tensor> matrices = reader.read(selections, most);
  for (int i = 0; i < std::ssize(matrices); ++i) {
    const bool is_vector =
        first + i < context.arg_count() && context.arg(first + i).shape().rank() == 0;
    context.set(i, is_vector ? matrices[i].reshaped({matrices[i].count()}) : matrices[i]);
  }
}

Arg columns_arg() { return {"columns", Role::kTensor, Count::kMany}; }

Arg reader_arg(const char* kind) {
  return {.name = "reader", .role = Role::kResource, .resource = kind};
}

const AttributeSpec& dtypes_attr() {
  static const AttributeSpec kSpec{
      .name = "dtypes", .kind = AttributeKind::kStrings, .required = true};
  return kSpec;
}

int64_t rows_asked(const KernelContext& context) {
  if (context.integer(1) < 1) fail("it reads at least 1 row at a time, not {}", context.integer(1));
  return context.integer(1);
}

Kernel load_csv_kernel() {
  return {
      .name = "load_csv",
      .doc =
          "Columns of a CSV file. A scalar name or position gives a vector; a vector of names or "
          "positions gives a matrix.",
      .args = {{"path", Role::kText}, columns_arg()},
      .attrs = with_csv_attrs({dtypes_attr()}),
      .infer = [](const InferContext& context) { return infer_columns(context, 1); },
      .compute =
          [](KernelContext& context) {
            csv::Reader reader(open_for_kernel(context, context.text(0)),
                               csv_options(context.attrs()));
            read_columns(context, reader, 1, csv::kAllRows);
          },
      .blocking = true,
  };
}

void compute_csv_columns(KernelContext& context) {
  CsvOptions options = csv_options(context.attrs());
  options.header = true;
  csv::Reader reader(open_for_kernel(context, context.text(0)), options);
  std::vector<std::string> left_out;
  for (int arg = 1; arg < context.arg_count(); ++arg) {
    for (const std::string& name : context.arg(arg).values<std::string>()) left_out.push_back(name);
  }
  std::vector<std::string> names = reader.layout({.names = left_out, .only_text = true}).names;
  for (const std::string& name : left_out) names[reader.column(name)].clear();
  std::erase(names, "");
  context.set(0, text_vector(names));
}

Kernel csv_columns_kernel() {
  return {
      .name = "csv_columns",
      .doc = "The names in a CSV file's header, other than empty ones and those in `except`.",
      .args = {{"path", Role::kText},
               {.name = "except",
                .role = Role::kTensor,
                .count = Count::kMany,
                .dtype = DType::kString}},
      .attrs = with_csv_attrs({}),
      .infer = always_gives({Type(DType::kString, {-1})}),
      .compute = compute_csv_columns,
      .blocking = true,
  };
}

Kernel csv_width_kernel() {
  return {
      .name = "csv_width",
      .doc = "The number of columns in a CSV file.",
      .args = path_args(),
      .attrs = with_csv_attrs({}),
      .infer = always_gives({DType::kInt64}),
      .compute =
          [](KernelContext& context) {
            csv::Reader reader(open_for_kernel(context, joined_path(context)),
                               csv_options(context.attrs()));
            context.set(0, static_cast<int64_t>(reader.layout().width));
          },
      .blocking = true,
  };
}

Kernel csv_open_kernel() {
  return {
      .name = "csv_open",
      .doc = "A reader at the start of a CSV file.",
      .args = path_args(),
      .attrs = with_csv_attrs({}),
      .infer = always_gives({Type::resource(kCsvReader)}),
      .compute =
          [](KernelContext& context) {
            context.set(0, make_resource<CsvResource>(open_for_reader(context),
                                                      csv_options(context.attrs())));
          },
      .blocking = true,
  };
}

Kernel csv_read_kernel() {
  return {
      .name = "csv_read",
      .doc =
          "Like load_csv, for the next `rows` rows. The last batch may be shorter, and later calls "
          "give no rows.",
      .args = {reader_arg(kCsvReader), {"rows", Role::kInteger}, columns_arg()},
      .attrs = {dtypes_attr()},
      .infer = [](const InferContext& context) { return infer_columns(context, 2); },
      .compute =
          [](KernelContext& context) {
            csv::Reader& reader = context.resource<CsvResource>(0).reader;
            const PollScope polling(reader.input(), context);
            read_columns(context, reader, 2, rows_asked(context));
          },
      .blocking = true,
  };
}

Kernel npy_open_kernel() {
  return {
      .name = "npy_open",
      .doc = "A reader at the first row of a .npy or IDX file.",
      .args = path_args(),
      .infer = always_gives({Type::resource(kNpyReader)}),
      .compute =
          [](KernelContext& context) {
            context.set(0, make_resource<NpyResource>(open_for_reader(context)));
          },
      .blocking = true,
  };
}

Kernel npy_read_kernel() {
  return {
      .name = "npy_read",
      .doc =
          "The next `rows` rows. The last batch may be shorter, and later calls give no rows. "
          "`shape` must begin with -1.",
      .args = {reader_arg(kNpyReader), {"rows", Role::kInteger}},
      .attrs = stored_type_attrs(),
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type type = stored_type(context.attrs);
        if (type.is_scalar() || type.shape()[0] != -1)
          fail("the shape must begin with -1, for the rows");
        return {type};
      },
      .compute =
          [](KernelContext& context) {
            ArrayReader& reader = context.resource<NpyResource>(0).reader;
            const PollScope polling(reader.input(), context);
            context.set(0, conform(reader.input(), reader.read_rows(rows_asked(context)),
                                   stored_type(context.attrs()), "a batch of rows"));
          },
      .blocking = true,
  };
}

}  // namespace

void add_reader_kernels(Registry& registry) {
  registry.add_resource(kCsvReader, CsvResource::restore);
  registry.add_resource(kNpyReader, NpyResource::restore);
  for (auto* make : {load_csv_kernel, csv_columns_kernel, csv_width_kernel, csv_open_kernel,
                     csv_read_kernel, npy_open_kernel, npy_read_kernel}) {
    registry.add(make());
  }
}

}  // namespace sluice
