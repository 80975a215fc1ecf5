#include "builder/core/draft.h"
#include "builder/load_group.h"
#include "builder/stages/body.h"
#include "builder/stages/loader_kernels.h"
#include "sluice/file_ops.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

Attributes csv_attributes(const CsvOptions& csv) {
  Attributes attributes;
  if (csv.header) attributes["header"] = *csv.header;
  if (csv.separator) attributes["separator"] = std::string(1, *csv.separator);
  if (csv.decimal) attributes["decimal"] = std::string(1, *csv.decimal);
  if (csv.skip_lines != 0) attributes["skip_lines"] = csv.skip_lines;
  if (csv.missing_as_nan) attributes["missing_as_nan"] = true;
  if (csv.quotes) attributes["quotes"] = *csv.quotes;
  if (csv.aligned) attributes["aligned"] = *csv.aligned;
  return attributes;
}

Attributes with_stored_type(Attributes attributes, const Type& type) {
  if (type.is_tensor()) attributes["dtype"] = type.dtype();
  if (!type.is_scalar()) attributes["shape"] = type.shape();
  return attributes;
}

std::vector<Var> apply_to_columns(std::string_view kernel, std::vector<Operand> args,
                                  const std::vector<Columns>& columns, Attributes attributes,
                                  Origin origin) {
  for (const auto& [names, dtype] : columns) {
    if (names.has_value() || columns.size() > 1) args.emplace_back(names, origin);
    attributes["dtypes"].strings.emplace_back(to_string(dtype));
  }
  return apply_all(kernel, args, attributes, origin);
}

std::vector<Var> apply_to_group(std::string_view kernel, const Var& path, const NamedVars& group,
                                Attributes attributes, Origin origin) {
  std::vector<Operand> args = {path};
  for (const auto& [name, tensor] : group) {
    args.emplace_back(tensor, origin);
    attributes["names"].strings.push_back(name);
  }
  return apply_all(kernel, args, attributes, origin);
}

// `read` takes the reader that `open` makes, and gives no rows once the file has ended.
Stream reader_batches(Builder& builder, const std::string& name, const std::function<Var()>& open,
                      const std::function<std::vector<Var>(const Var&)>& read, Origin origin) {
  const std::vector<Type> types = builder.result_types([&] { return read(open()); }, {}, origin);
  auto body = [&builder, open, read, origin](const Pass& pass, const Stream::Yield& yield) {
    const OriginScope scope(builder, origin);
    Var reader = open();
    const std::string kind = reader.type().resource_kind();
    const auto tell_trail = [&](const char* kernel) {
      return apply_all(kernel + kind, {pass.loader->pass, *pass.trail, reader});
    };
    // A reader learns a file's header by reading its first rows.
    if (pass.trail)
      builder.if_else(gather(pass.ask(ReaderTrail::kMayJump), 0) != 0, [&] { read(reader); });
    builder.loop([&] {
      if (pass.trail) {
        const Var place = tell_trail(kLeadReader)[0];
        builder.if_else(size(place, 0) > 0,
                        [&] { reader = apply(kMoveReader + kind, {reader, place}); });
      }
      const std::vector<Var> batch = read(reader);
      builder.if_else(size(batch[0], 0) == 0, [&] { builder.break_loop(); });
      if (pass.trail) tell_trail(kReaderHasRead);
      yield({batch.begin(), batch.end()});
    });
  };
  return generated(builder, types, TrailKind::kReader, body, name, origin);
}

}  // namespace

Var join_path(const Var& folder, std::string_view name, Origin origin) {
  return apply("join_path", {folder, folder.builder().constant(std::string(name), origin)}, {},
               origin);
}

Var load(const Var& path, const Type& type, const std::vector<std::string>& names,
         const CsvOptions& csv, Origin origin) {
  Attributes attributes = with_stored_type(csv_attributes(csv), type);
  if (!names.empty()) attributes["names"] = names;
  return apply("load", {path}, attributes, origin);
}

std::vector<Var> load_with_aliases(const Var& path, const NamedVars& like,
                                   const std::vector<std::string>& aliases, Origin origin) {
  Attributes attributes;
  if (!aliases.empty()) attributes["aliases"] = aliases;
  NamedVars wanted;
  for (const auto& [name, var] : like) {
    const bool optional = var.has_value() && building::variable_of(var)->optional;
    if (optional) attributes["optional"].strings.push_back(name);
    wanted.emplace_back(name, optional ? var.builder().constant(0, origin) : var);
  }
  return apply_to_group("load_group", path, wanted, attributes, origin);
}

std::vector<Var> load_like(const Var& path, const NamedVars& like, Origin origin) {
  return load_with_aliases(path, like, {}, origin);
}

void save(const Var& path, const Var& tensor, Origin origin) {
  apply_all("save", {path, tensor}, {}, origin);
}

void save(const Var& path, const NamedVars& group, Origin origin) {
  apply_to_group("save", path, group, {}, origin);
}

Var csv_columns(const Var& path, const std::vector<Var>& except, const CsvOptions& csv,
                Origin origin) {
  std::vector<Operand> args = {path};
  args.insert(args.end(), except.begin(), except.end());
  return sluice::apply("csv_columns", args, csv_attributes(csv), origin);
}

Var csv_width(const Var& path, const CsvOptions& csv, Origin origin) {
  return apply("csv_width", {path}, csv_attributes(csv), origin);
}

std::vector<Var> load_csv(const Var& path, const std::vector<Columns>& columns,
                          const CsvOptions& csv, Origin origin) {
  return apply_to_columns("load_csv", {path}, columns, csv_attributes(csv), origin);
}

Stream csv_batches(const Var& path, const std::vector<Columns>& columns, const Operand& rows,
                   const CsvOptions& csv, Origin origin) {
  return reader_batches(
      path.builder(), "csv_batches",
      [=] { return apply("csv_open", {path}, csv_attributes(csv), origin); },
      [=](const Var& reader) {
        return apply_to_columns("csv_read", {reader, rows}, columns, {}, origin);
      },
      origin);
}

Stream npy_batches(const Var& path, const Type& type, const Operand& rows, Origin origin) {
  return reader_batches(
      path.builder(), "npy_batches", [=] { return apply("npy_open", {path}, {}, origin); },
      [=](const Var& reader) {
        return apply_all("npy_read", {reader, rows}, with_stored_type({}, type), origin);
      },
      origin);
}

Var list_folder(const Var& folder, const ListOptions& options, Origin origin) {
  return apply("list_folder", {folder},
               {{"extensions", options.extensions}, {"recursive", options.recursive}}, origin);
}

Var folder_name(const Var& paths, Origin origin) {
  return apply("folder_name", {paths}, {}, origin);
}

Var top_folder(const Var& paths, const Var& root, Origin origin) {
  return apply("top_folder", {paths, root}, {}, origin);
}

Var load_image(const Var& path, int channels, Origin origin) {
  return load_image(path, ImageOptions{.channels = channels}, origin);
}

Var load_image(const Var& path, const ImageOptions& options, Origin origin) {
  Attributes attributes = with_stored_type({}, Type(DType::kUint8, {-1, -1, options.channels}));
  if (options.upright) attributes["upright"] = true;
  return apply("load", {path}, attributes, origin);
}

Var resize_image(const Var& image, const Operand& height, const Operand& width) {
  return apply("image_resize", {image, height, width}, {}, height.origin());
}

Var crop_image(const Var& image, const Operand& top, const Operand& left, const Operand& height,
               const Operand& width) {
  return apply("image_crop", {image, top, left, height, width}, {}, top.origin());
}

Var flip_image(const Var& image, const Operand& when) {
  return apply("image_flip", {image, when}, {}, when.origin());
}

Var label_classes(const Var& labels, Origin origin) {
  return apply("label_classes", {labels}, {}, origin);
}

Var encode_labels(const Var& labels, const Var& classes, Origin origin) {
  return apply("label_encode", {labels, classes}, {}, origin);
}

Var decode_labels(const Var& numbers, const Var& classes, Origin origin) {
  return apply("label_decode", {numbers, classes}, {}, origin);
}

}  // namespace sluice
