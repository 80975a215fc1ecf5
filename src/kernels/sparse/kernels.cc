#include "base/limits.h"
#include "kernels/files/common.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/sparse/settings.h"
#include "kernels/sparse/table.h"
#include "kernels/sparse/text.h"

namespace sluice {
namespace {

Arg table_arg() {
  return {.name = "table", .role = Role::kResource, .resource = SparseTable::kKind};
}

Arg tensor_arg(const char* name, DType dtype) {
  return {.name = name, .role = Role::kTensor, .dtype = dtype};
}

std::vector<Arg> row_args(Arg first) {
  return {std::move(first), tensor_arg("keys", DType::kInt64), tensor_arg("rows", DType::kFloat32),
          tensor_arg("embedded", DType::kBool)};
}

RowTensors given_rows(const KernelContext& context) {
  return {context.arg(1), context.arg(2), context.arg(3)};
}

std::vector<Type> row_types(int64_t floats) {
  return {{DType::kInt64, {-1}}, {DType::kFloat32, {-1, floats}}, {DType::kBool, {-1}}};
}

void set_rows(KernelContext& context, RowTensors rows) {
  context.set(0, std::move(rows.keys));
  context.set(1, std::move(rows.values));
  context.set(2, std::move(rows.embedded));
}

Shape record_shape(Shape keys, int64_t floats) {
  keys.push_back(floats);
  return keys;
}

void pull_records(KernelContext& context) {
  auto& table = context.resource<SparseTable>(0);
  const Tensor keys = as_int64(context.arg(1));
  Tensor records =
      zeroed(context, DType::kFloat32, record_shape(keys.shape(), table.rules().pulled_floats()));
  const bool create = context.arg_count() < 3 || context.arg(2).item<bool>();
  table.pull(keys.values<int64_t>(), create, writable_elements<float>(records));
  context.set(0, std::move(records));
}

void push_records(KernelContext& context) {
  auto& table = context.resource<SparseTable>(0);
  const Tensor keys = as_int64(context.arg(1));
  const Tensor& records = context.arg(2);
  const Shape expected = record_shape(keys.shape(), table.rules().pushed_floats());
  if (records.shape() != expected) {
    fail("the records have the shape {}, not {}", to_string(records.shape()), to_string(expected));
  }
  table.push(keys.values<int64_t>(), elements<float>(records));
}

void export_table(KernelContext& context) {
  constexpr int64_t kAlsoAll = 5;
  const int64_t mode = context.integer(1) == kAlsoAll ? 0 : context.integer(1);
  if (mode < 0 || mode > static_cast<int64_t>(SparseSaveMode::kAllAndAge)) {
    fail("the mode is {}, but must be 0, 1, 2, 3 or 5", mode);
  }
  set_rows(context,
           context.resource<SparseTable>(0).export_rows(static_cast<SparseSaveMode>(mode)));
}

void partition_keys(KernelContext& context) {
  const Tensor keys = as_int64(context.arg(0));
  const int64_t shards = context.integer(1);
  if (shards < 1 || shards > limits::kShards) {
    fail("there must be 1 to {} shards, not {}", limits::kShards, shards);
  }
  std::vector<std::vector<int64_t>> positions(shards);
  for (int64_t i = 0; i < keys.count(); ++i) {
    positions[static_cast<uint64_t>(elements<int64_t>(keys)[i]) % shards].push_back(i);
  }
  std::vector<Value> parts;
  parts.reserve(shards);
  for (const auto& part : positions) parts.emplace_back(Tensor({std::ssize(part)}, part));
  context.set(0, Value::list(std::move(parts)));
}

void add_serving_kernels(Registry& registry) {
  registry.add({
      .name = "sparse_table",
      .doc = "An empty table from 64-bit keys to rows. The attributes are its accessor, and the "
             "random `keys` decide the rows' initial weights.",
      .args = {{"keys", Role::kInteger, Count::kMany}},
      .attrs = accessor_specs(),
      .infer = [](const InferContext& context) -> std::vector<Type> {
        read_accessor(context.attrs);
        return {Type::resource(SparseTable::kKind)};
      },
      .compute =
          [](KernelContext& context) {
            context.set(0, make_resource<SparseTable>(read_accessor(context.attrs()),
                                                      random_key(context, 0)));
          },
  });
  registry.add({
      .name = "sparse_pull",
      .doc = "For each key, a FLOAT32 record of shows, clicks, w and the embedding. An unknown key "
             "gets a row, or if `create` is false only zeros.",
      .args = {table_arg(), {"keys", Role::kIntegers}, {"create", Role::kBool, Count::kOptional}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (context.args.size() > 2 && !context.args[2].is_scalar())
          fail("create must be a scalar");
        return {Type(DType::kFloat32, record_shape(context.args[1].shape(), -1))};
      },
      .compute = pull_records,
  });
  registry.add({
      .name = "sparse_push",
      .doc = "Updates rows from a record for each key: slot, shows, clicks, and the gradients of w "
             "and the embedding. The records of equal keys are added up first.",
      .args = {table_arg(), {"keys", Role::kIntegers}, tensor_arg("records", DType::kFloat32)},
      .infer = always_gives({}),
      .compute = push_records,
  });
  registry.add({
      .name = "sparse_size",
      .doc = "The INT64 number of rows in the table.",
      .args = {table_arg()},
      .infer = always_gives({DType::kInt64}),
      .compute =
          [](KernelContext& context) { context.set(0, context.resource<SparseTable>(0).size()); },
  });
  registry.add({
      .name = "sparse_shrink",
      .doc = "Decays every row's shows and clicks, deletes rare and stale rows, and gives the "
             "number deleted, as INT64.",
      .args = {table_arg()},
      .infer = always_gives({DType::kInt64}),
      .compute =
          [](KernelContext& context) { context.set(0, context.resource<SparseTable>(0).shrink()); },
      .unpredictable = true,
  });
  registry.add({
      .name = "sparse_partition",
      .doc = "A list with an INT64 vector for each shard: the row-major positions of that shard's "
             "keys. A key's shard is its unsigned value modulo `shards`.",
      .args = {{"keys", Role::kIntegers}, {"shards", Role::kInteger}},
      .infer = always_gives({Type::list({DType::kInt64, {-1}})}),
      .compute = partition_keys,
      .effects = Effects::kNone,
  });
}

void add_row_saving_kernels(Registry& registry) {
  registry.add({
      .name = "sparse_export",
      .doc = "The keys and stored floats of the rows that a save in `mode` holds, and whether each "
             "has its embedding. Modes 1 and 2 reset delta scores, and mode 3 ages the rows.",
      .args = {table_arg(), {"mode", Role::kInteger}},
      .infer = always_gives(row_types(-1)),
      .compute = export_table,
      .unpredictable = true,
  });
  registry.add({
      .name = "sparse_import",
      .doc = "Adds exported rows to the table, in the place of any with the same keys.",
      .args = row_args(table_arg()),
      .infer = always_gives({}),
      .compute =
          [](KernelContext& context) {
            context.resource<SparseTable>(0).import_rows(given_rows(context));
          },
  });
  registry.add({
      .name = "sparse_save",
      .doc = "Replaces a text file with exported rows, atomically. The attributes are the table's.",
      .args = row_args({"path", Role::kText}),
      .attrs = accessor_specs(),
      .infer = [](const InferContext& context) -> std::vector<Type> {
        read_accessor(context.attrs);
        return {};
      },
      .compute =
          [](KernelContext& context) {
            context.host().writes_file(context.text(0));
            write_row_text(context.text(0), RowRules(read_accessor(context.attrs())),
                           given_rows(context));
          },
      .blocking = true,
  });
  registry.add({
      .name = "sparse_load",
      .doc = "The rows in a file of sparse_save, ready to import. The attributes are the table's.",
      .args = {{"path", Role::kText}},
      .attrs = accessor_specs(),
      .infer =
          [](const InferContext& context) {
            return row_types(RowRules(read_accessor(context.attrs)).full_floats());
          },
      .compute =
          [](KernelContext& context) {
            set_rows(context, read_row_text(open_for_kernel(context, context.text(0)),
                                            RowRules(read_accessor(context.attrs()))));
          },
      .blocking = true,
  });
}

}  // namespace

void add_sparse_kernels(Registry& registry) {
  registry.add_resource(SparseTable::kKind, SparseTable::restore);
  add_serving_kernels(registry);
  add_row_saving_kernels(registry);
}

}  // namespace sluice
