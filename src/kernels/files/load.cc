// Kernels that read or write a whole file, or list a folder.
#include <map>
#include <set>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/folder.h"
#include "io/formats.h"
#include "kernels/files/common.h"

namespace sluice {
namespace {

std::vector<std::string> texts_attr(const CheckedAttributes& attrs, std::string_view name) {
  return {attrs.texts(name).begin(), attrs.texts(name).end()};
}

std::vector<int64_t> integers_attr(const CheckedAttributes& attrs, std::string_view name) {
  return {attrs.integers(name).begin(), attrs.integers(name).end()};
}

void check_one_name_each(const InferContext& context) {
  const int64_t tensors = std::ssize(context.args) - 1;
  const int64_t names = std::ssize(context.attrs.texts("names"));
  if (names == tensors) return;
  fail("the attribute names has {} for {}", counted(names, "name"), counted(tensors, "tensor"));
}

Kernel load_kernel() {
  std::vector<AttributeSpec> attrs = stored_type_attrs();
  attrs.push_back({"names", AttributeKind::kStrings});
  attrs.push_back({"positions", AttributeKind::kInts});
  attrs.push_back({"drop_positions", AttributeKind::kInts});
  attrs.push_back({"upright", AttributeKind::kInt, 0});
  return {
      .name = "load",
      .doc = "The tensor in a .npy, .npz, IDX, safetensors, CSV or image file.",
      .args = path_args(),
      .attrs = with_csv_attrs(std::move(attrs)),
      .infer = [](const InferContext& context) -> std::vector<Type> {
        csv_options(context.attrs);
        return {stored_type(context.attrs)};
      },
      .compute =
          [](KernelContext& context) {
            context.set(0, read_tensor(open_for_kernel(context, joined_path(context)),
                                       load_options(context.attrs())));
          },
      .blocking = true,
  };
}

// For each name in the attribute's pairs, the others that are tied to it.
std::map<std::string, std::vector<std::string>> aliases_by_name(const CheckedAttributes& attrs) {
  const std::span<const std::string> pairs = attrs.texts("aliases");
  if (pairs.size() % 2 != 0) {
    fail("the attribute aliases holds pairs of an alias and a name, not {}",
         counted(std::ssize(pairs), "string"));
  }
  std::map<std::string, std::vector<std::string>> aliases;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    aliases[pairs[i + 1]].push_back(pairs[i]);
    aliases[pairs[i]].push_back(pairs[i + 1]);
  }
  return aliases;
}

void compute_load_group(KernelContext& context) {
  std::map<std::string, std::vector<std::string>> aliases = aliases_by_name(context.attrs());
  const std::span<const std::string> listed = context.attrs().texts("optional");
  const std::set<std::string_view> optional(listed.begin(), listed.end());
  std::vector<Member> members;
  for (const std::string& name : context.attrs().texts("names")) {
    const Tensor& like = context.arg(static_cast<int>(members.size()) + 1);
    members.push_back(
        {name, Type(like.dtype(), like.shape()), aliases[name], optional.contains(name)});
  }
  int out = 0;
  for (Tensor& tensor : read_members(open_for_kernel(context, context.text(0)), members,
                                     context.attrs().text("group"), {})) {
    if (!tensor.has_value()) tensor = context.arg(out + 1);
    context.set(out, std::move(tensor));
    ++out;
  }
}

Kernel load_group_kernel() {
  return {
      .name = "load_group",
      .doc = "The tensors of a safetensors or .npz file by `names`, typed and shaped as `like`.",
      .args = {{"path", Role::kText}, {"like", Role::kTensor, Count::kMany}},
      .attrs = {{"names", AttributeKind::kStrings},
                {"group", AttributeKind::kString, ""},
                {"aliases", AttributeKind::kStrings},
                {"optional", AttributeKind::kStrings}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        check_one_name_each(context);
        aliases_by_name(context.attrs);
        return {context.args.begin() + 1, context.args.end()};
      },
      .compute = compute_load_group,
      .blocking = true,
  };
}

void compute_save(KernelContext& context) {
  context.host().writes_file(context.text(0));
  const std::span<const std::string> names = context.attrs().texts("names");
  if (names.empty() && context.arg_count() == 2)
    return save_tensor(context.text(0), context.arg(1));
  NamedTensors group;
  for (int i = 1; i < context.arg_count(); ++i) group.emplace_back(names[i - 1], context.arg(i));
  save_group(context.text(0), group);
}

Kernel save_kernel() {
  return {
      .name = "save",
      .doc = "Replaces a .npy, .npz, safetensors or CSV file atomically. A group needs `names`.",
      .args = {{"path", Role::kText}, {"tensors", Role::kTensor, Count::kMany}},
      .attrs = {{"names", AttributeKind::kStrings}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (context.args.size() != 2 || context.attrs.has("names")) check_one_name_each(context);
        return {};
      },
      .compute = compute_save,
      .blocking = true,
  };
}

Kernel read_file_kernel() {
  return {
      .name = "read_file",
      .doc = "A file's bytes, unzipped if it is gzipped.",
      .args = path_args(),
      .infer = always_gives({Type(DType::kUint8, {-1})}),
      .compute =
          [](KernelContext& context) {
            const std::string bytes =
                open_for_kernel(context, joined_path(context)).read_rest(limits::kTensorBytes);
            Tensor tensor = uninitialized(DType::kUint8, {std::ssize(bytes)});
            bytes.copy(writable_elements<char>(tensor), bytes.size());
            context.set(0, std::move(tensor));
          },
      .blocking = true,
  };
}

Kernel list_folder_kernel() {
  return {
      .name = "list_folder",
      .doc = "The sorted paths of a folder's files, except hidden ones.",
      .args = path_args(),
      .attrs = {{"extensions", AttributeKind::kStrings}, {"recursive", AttributeKind::kInt, 0}},
      .infer = always_gives({Type(DType::kString, {-1})}),
      .compute =
          [](KernelContext& context) {
            context.set(
                0, text_vector(list_files(joined_path(context), context.attrs().texts("extensions"),
                                          context.attrs().flag("recursive"))));
          },
      .blocking = true,
  };
}

Kernel join_path_kernel() {
  return {
      .name = "join_path",
      .doc = "One path from its parts; a part that is absolute replaces those before it.",
      .args = path_args(),
      .infer = always_gives({DType::kString}),
      .compute = [](KernelContext& context) { context.set(0, joined_path(context).string()); },
      .effects = Effects::kNone,
  };
}

Kernel folder_name_kernel() {
  return {
      .name = "folder_name",
      .doc = "For each path, the name of the folder that holds it.",
      .args = {{.name = "paths", .role = Role::kTensor, .dtype = DType::kString}},
      .infer = [](const InferContext& context) { return context.args; },
      .compute =
          [](KernelContext& context) {
            Tensor paths = context.take_writable(0);
            for (std::string& path : paths.mutable_values<std::string>()) {
              path = std::filesystem::path(path).parent_path().filename();
            }
            context.set(0, std::move(paths));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

}  // namespace

LoadOptions load_options(const CheckedAttributes& attrs) {
  return {stored_type(attrs),
          texts_attr(attrs, "names"),
          csv_options(attrs),
          attrs.flag("upright"),
          integers_attr(attrs, "positions"),
          integers_attr(attrs, "drop_positions")};
}

void add_load_kernels(Registry& registry) {
  for (auto* make : {load_kernel, load_group_kernel, save_kernel, read_file_kernel,
                     list_folder_kernel, join_path_kernel, folder_name_kernel}) {
    registry.add(make());
  }
}

}  // namespace sluice
