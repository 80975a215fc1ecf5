// A reader of lines, from a file or a pipe.
#include <algorithm>

#include "base/fail.h"
#include "io/line_reader.h"
#include "kernels/files/common.h"
#include "kernels/text/common.h"

namespace sluice {
namespace {

constexpr const char* kLineReader = "line_reader";
constexpr int64_t kUsualReadBytes = 1 << 16;

struct LineReaderResource final : Resource {
  explicit LineReaderResource(const std::string& path) : reader(path) {}

  std::string why_unsavable() const {
    return reader.input().name() +
           ": its reader cannot be saved, since what it has read cannot be read again";
  }

  // The snapshot, not the reader, checks whether the content has changed.
  std::vector<Tensor> save() const override {
    if (!reader.can_reopen()) throw Error(why_unsavable());
    const auto [offset, lines] = reader.position();
    return {reader.input().name(), Tensor({3}, {reader.input().stored_size(), offset, lines})};
  }

  static Value restore(const std::vector<Tensor>& saved) {
    if (saved.size() != 2 || saved[1].count() != 3) fail("a saved reader is damaged");
    const std::span<const int64_t> numbers = saved[1].values<int64_t>();
    const int64_t size = numbers[0], offset = numbers[1], lines = numbers[2];
    if (lines < 0 || offset < lines) fail("a saved reader is damaged");
    Value value = make_resource<LineReaderResource>(saved[0].item<std::string>());
    LineReader& reader = static_cast<LineReaderResource*>(Access::object(value))->reader;
    if (!reader.can_reopen() || reader.input().stored_size() != size) {
      reader.input().refuse("the file has changed since its reader was saved");
    }
    reader.skip_to({offset, lines});
    return value;
  }

  LineReader reader;
};

void open_line_reader(KernelContext& context) {
  const std::string path = joined_path(context);
  if (path == "-") context.host().takes_standard_input();
  context.set(0, make_resource<LineReaderResource>(path));
  if (path != "-") context.host().reads_file(path);
}

int64_t amount_asked(const KernelContext& context, int64_t otherwise, const char* unit) {
  const int64_t amount = context.arg_count() > 1 ? context.integer(1) : otherwise;
  if (amount < 1) fail("it reads at least 1 {} at a time, not {}", unit, amount);
  return amount;
}

std::string read_text(const KernelContext& context, const LineReader::Request& request) {
  auto& resource = context.resource<LineReaderResource>(0);
  return resource.reader.read(request, [&] {
    if (context.stopping()) fail<Cancelled>("stopped while reading");
    context.host().prevents_snapshot([&] { return resource.why_unsavable(); });
  });
}

void read_next_lines(KernelContext& context) {
  const std::string text =
      read_text(context, {kUsualReadBytes, amount_asked(context, INT64_MAX, "line")});
  strings::TextResult lines(context, {std::ranges::count(text, '\n')});
  int64_t line = 0;
  for (size_t from = 0, end = 0; (end = text.find('\n', from)) != text.npos; from = end + 1) {
    lines[line++].assign(text, from, end - from);
  }
  context.set(0, lines.finish());
}

void read_next_chunk(KernelContext& context) {
  context.set(0, read_text(context, {.bytes = amount_asked(context, 4 * kUsualReadBytes, "byte"),
                                     .may_end_at_space = context.attrs().flag("at_space")}));
}

}  // namespace

void add_line_reader_kernels(Registry& registry) {
  const Arg reader{.name = "reader", .role = Role::kResource, .resource = kLineReader};
  registry.add_resource(kLineReader, LineReaderResource::restore);
  registry.add({
      .name = "open_reader",
      .doc = "A reader of the lines of a file, a gzipped file, or standard input for \"-\".",
      .args = path_args(),
      .infer = always_gives({Type::resource(kLineReader)}),
      .compute = open_line_reader,
      .blocking = true,
  });
  registry.add({
      .name = "read_lines",
      .doc = "The next lines that have arrived, without line endings: from one up to `most`, or "
             "none at the end of the input.",
      .args = {reader, {"most", Role::kInteger, Count::kOptional}},
      .infer = always_gives({Type(DType::kString, {-1})}),
      .compute = read_next_lines,
      .blocking = true,
  });
  registry.add({
      .name = "read_chunk",
      .doc = "The next lines that have arrived, as one string of up to about `bytes`; empty at "
             "the end. With `at_space` it may also end after a space or tab.",
      .args = {reader, {"bytes", Role::kInteger, Count::kOptional}},
      .attrs = {{"at_space", AttributeKind::kInt, 0}},
      .infer = always_gives({DType::kString}),
      .compute = read_next_chunk,
      .blocking = true,
  });
}

}  // namespace sluice
