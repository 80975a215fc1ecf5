#include "kernels/registry.h"

namespace sluice {

// Each family of kernels is a file that defines one of these.
void add_basic_kernels(Registry& registry);
void add_channel_kernels(Registry& registry);
void add_arithmetic_kernels(Registry& registry);
void add_logic_kernels(Registry& registry);
void add_cast_kernel(Registry& registry);
void add_reduce_kernels(Registry& registry);
void add_create_kernels(Registry& registry);
void add_sequence_kernels(Registry& registry);
void add_function_kernels(Registry& registry);
void add_reshape_kernels(Registry& registry);
void add_slice_kernels(Registry& registry);
void add_pad_kernel(Registry& registry);
void add_resize_kernel(Registry& registry);
void add_gather_kernels(Registry& registry);
void add_random_kernels(Registry& registry);
void add_file_kernels(Registry& registry);
void add_sparse_kernels(Registry& registry);
void add_nn_kernels(Registry& registry);
void add_check_kernels(Registry& registry);
void add_shuffle_kernels(Registry& registry);
void add_row_view_kernel(Registry& registry);
void add_sort_kernels(Registry& registry);
void add_cumsum_kernel(Registry& registry);
void add_detection_kernels(Registry& registry);
void add_load_matching_kernel(Registry& registry);
void add_text_kernels(Registry& registry);
void add_line_reader_kernels(Registry& registry);
void add_line_writer_kernels(Registry& registry);
void add_map_kernels(Registry& registry);

const std::shared_ptr<const Registry>& Registry::builtin() {
  static const std::shared_ptr<const Registry> kBuiltin = [] {
    auto registry = std::make_shared<Registry>();
    add_basic_kernels(*registry);
    add_channel_kernels(*registry);
    add_arithmetic_kernels(*registry);
    add_logic_kernels(*registry);
    add_cast_kernel(*registry);
    add_reduce_kernels(*registry);
    add_create_kernels(*registry);
    add_sequence_kernels(*registry);
    add_function_kernels(*registry);
    add_reshape_kernels(*registry);
    add_slice_kernels(*registry);
    add_pad_kernel(*registry);
    add_resize_kernel(*registry);
    add_gather_kernels(*registry);
    add_random_kernels(*registry);
    add_file_kernels(*registry);
    add_sparse_kernels(*registry);
    add_nn_kernels(*registry);
    add_check_kernels(*registry);
    add_shuffle_kernels(*registry);
    add_row_view_kernel(*registry);
    registry->add_replaceable(add_sort_kernels);
    registry->add_replaceable(add_cumsum_kernel);
    registry->add_replaceable(add_detection_kernels);
    registry->add_replaceable(add_load_matching_kernel);
    registry->add_replaceable(add_text_kernels);
    registry->add_replaceable(add_line_reader_kernels);
    registry->add_replaceable(add_line_writer_kernels);
    registry->add_replaceable(add_map_kernels);
    return registry;
  }();
  return kBuiltin;
}

}  // namespace sluice
