// What the kernels that read files share.
#pragma once

#include <filesystem>
#include <vector>

#include "io/input.h"
#include "kernels/context.h"
#include "kernels/registry.h"
#include "sluice/tensor_files.h"

namespace sluice {

// A path given in parts, such as a folder and a file's name. These come last in a signature.
std::vector<Arg> path_args();
std::filesystem::path joined_path(const KernelContext& context);

// Returns a callback that throws once the block is told to stop. It refers to the context, so no
// resource may keep it.
std::function<void()> stop_poll(const KernelContext& context);
InputFile open_for_kernel(const KernelContext& context, const std::filesystem::path& file);

// `specs`, followed by the attributes that stand for CsvOptions.
std::vector<AttributeSpec> with_csv_attrs(std::vector<AttributeSpec> specs);
CsvOptions csv_options(const CheckedAttributes& attrs);

// The attributes `dtype` and `shape`, which say what a file must hold.
std::vector<AttributeSpec> stored_type_attrs();
Type stored_type(const CheckedAttributes& attrs);

// What the attributes of `load` and of `image_decoder` ask for.
LoadOptions load_options(const CheckedAttributes& attrs);
Type decoded_type(const CheckedAttributes& attrs);

// For Kernel::infer, where the results are always the same.
std::function<std::vector<Type>(const InferContext&)> always_gives(std::vector<Type> results);

Tensor text_vector(const std::vector<std::string>& texts);

void add_load_kernels(Registry& registry);
void add_reader_kernels(Registry& registry);
void add_image_kernels(Registry& registry);
void add_adjust_kernel(Registry& registry);
void add_label_kernels(Registry& registry);

}  // namespace sluice
