// A writer of lines, to a file or standard output.
#include <optional>

#include "base/fail.h"
#include "io/appended_file.h"
#include "kernels/files/common.h"
#include "kernels/text/common.h"

namespace sluice {
namespace {

constexpr const char* kLineWriter = "line_writer";
constexpr std::string_view kStandardOutput = "-";

// The run, not the writer, saves the file's length, since that still matters after all its writers
// are gone.
struct LineWriterResource final : Resource {
  std::vector<Tensor> save() const override {
    return {file ? file->path() : std::string(kStandardOutput)};
  }

  static Value restore(const std::vector<Tensor>& saved) {
    if (saved.size() != 1) fail("a saved writer is damaged");
    Value value = make_resource<LineWriterResource>();
    if (const auto path = saved[0].item<std::string>(); path != kStandardOutput) {
      of(value).file.emplace(path, AppendedFile::IfMissing::kFail, nullptr);
    }
    return value;
  }

  static LineWriterResource& of(const Value& value) {
    return *static_cast<LineWriterResource*>(Access::object(value));
  }

  std::optional<AppendedFile> file;  // None for standard output.
};

AppendedFile::Poll stop_writing_poll(const KernelContext& context) {
  return [&context] {
    if (context.stopping()) fail<Cancelled>("stopped while writing");
  };
}

void open_line_writer(KernelContext& context) {
  const std::string path = joined_path(context);
  Value writer = make_resource<LineWriterResource>();
  if (path != kStandardOutput) {
    if (lower_extension(path) == ".gz") fail("{}: a writer of lines does not compress", path);
    AppendedFile& file = LineWriterResource::of(writer).file.emplace(
        path, AppendedFile::IfMissing::kCreate, stop_writing_poll(context));
    const bool appends = context.attrs().flag("append");
    if (file.is_regular()) context.host().appends_to_file(path, /*empties_it=*/!appends);
    appends ? file.end_last_line() : file.make_empty();
  }
  context.set(0, std::move(writer));
}

void write_given_lines(KernelContext& context) {
  auto& writer = context.resource<LineWriterResource>(0);
  std::string text;
  for (const std::string& line : context.arg(1).values<std::string>()) {
    text.append(line).append(line.ends_with('\n') ? 0 : 1, '\n');
  }
  if (text.empty()) return;
  if (writer.file) return writer.file->write(text, stop_writing_poll(context));
  text.pop_back();
  context.host().print(text);
}

}  // namespace

void add_line_writer_kernels(Registry& registry) {
  const Arg writer{.name = "writer", .role = Role::kResource, .resource = kLineWriter};
  registry.add_resource(kLineWriter, LineWriterResource::restore);
  registry.add({
      .name = "open_writer",
      .doc = "A writer of lines to the end of a file, or to standard output for \"-\". Without "
             "`append`, it first empties the file.",
      .args = path_args(),
      .attrs = {{"append", AttributeKind::kInt, 1}},
      .infer = always_gives({Type::resource(kLineWriter)}),
      .compute = open_line_writer,
      .blocking = true,
  });
  registry.add({
      .name = "write_lines",
      .doc = "Writes each string immediately, adding a newline unless it ends with one.",
      .args = {writer, strings::text_arg("lines")},
      .infer = always_gives({}),
      .compute = write_given_lines,
      // Runs on its worker, as `print` does: handing off to a thread would take longer than the
      // write.
      .unpredictable = true,
  });
  registry.add({
      .name = "sync_writer",
      .doc = "Waits until what has been written to a file is on the disk.",
      .args = {writer},
      .infer = always_gives({}),
      .compute =
          [](KernelContext& context) {
            if (auto& file = context.resource<LineWriterResource>(0).file) file->sync();
          },
      .blocking = true,
  });
}

}  // namespace sluice
