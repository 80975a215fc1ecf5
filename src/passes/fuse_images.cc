// Finds chains of an image load, crops and resizes whose intermediate pixels nothing else reads,
// and makes their kernels lazy: see kernels/files/lazy_image.h. Also moves a transpose ahead of an
// image's conversion, so that it works on bytes.
#include <algorithm>
#include <unordered_map>

#include "kernels/files/lazy_image.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

using ImageReaders = std::unordered_map<const Value*, std::vector<Op*>>;

struct LazyKernel {
  std::shared_ptr<const Kernel> kernel;
  bool hands_on;
};
using LazyKernels = std::unordered_map<const Op*, LazyKernel>;

bool gives_image_from_file(const Op& op) {
  if (calls(&op, "image_decoder")) return op.checked.text("pixel_format") != "BGR";
  if (op.kind != ir::Kind::kKernel || op.text != "load" || op.ok != nullptr) return false;
  const Type& type = op.out[0]->type;
  return type.dtype() == DType::kUint8 && (type.shape().rank() == 2 || type.shape().rank() == 3);
}

// The crop or resize that alone needs the pixels of the op's result. Null if there is none.
Op* next_image_step(const Op& op, const ImageReaders& readers) {
  const Value* image = op.out[0];
  const auto found = readers.find(image);
  if (image->pinned || found == readers.end() || std::ssize(found->second) != image->uses) {
    return nullptr;
  }
  Op* step = nullptr;
  for (Op* reader : found->second) {
    if (reader->span != op.span) return nullptr;
    if (calls(reader, "size") || calls(reader, "shape")) continue;
    const bool is_step = calls(reader, "image_crop") || calls(reader, "image_resize");
    if (!is_step || std::exchange(step, reader) != nullptr) return nullptr;
  }
  return step;
}

// For each op of a chain, the kernel that takes its place.
LazyKernels find_image_chains(ir::Ops& ops) {
  ImageReaders readers;
  for (Op& op : ops) {
    for (const Value* value : op.in) readers[value].push_back(&op);
  }
  LazyKernels lazy;
  for (const Op& source : ops) {
    if (!gives_image_from_file(source)) continue;
    std::vector<const Op*> chain{&source};
    while (const Op* step = next_image_step(*chain.back(), readers)) chain.push_back(step);
    // Without a crop, every pixel is needed.
    if (std::ranges::none_of(chain, [](const Op* op) { return op->text == "image_crop"; }))
      continue;
    lazy[&source] = {lazy_source_kernel(*source.kernel), true};
    for (const Op* step : std::span(chain).subspan(1)) {
      const bool is_last = step == chain.back();
      lazy[step] = {lazy_step_kernel(*step->kernel, is_last), !is_last};
    }
  }
  return lazy;
}

// The image that an elementwise op works on, if each other operand is one number, or one for each
// channel.
Value* converted_image(const Op& op) {
  if (!op.kernel->elementwise || may_fail(op)) return nullptr;
  Value* image = nullptr;
  for (Value* value : op.in) {
    const int rank = value->type.shape().rank();
    if (rank <= 1 && has_known_sizes(*value)) continue;
    if (rank != 3 || std::exchange(image, value) != nullptr) return nullptr;
  }
  return image;
}

void transpose_bytes_instead(Rewriter& rewriter, Op& op) {
  if (!calls(&op, "transpose") || op.in[0]->type.shape().rank() != 3) return;
  std::vector<const Op*> conversion;
  Value* image = op.in[0];
  while (image->type.dtype() != DType::kUint8) {
    const Op* maker = rewriter.absorbable(image);
    image = maker != nullptr ? converted_image(*maker) : nullptr;
    if (image == nullptr) return;
    conversion.insert(conversion.begin(), maker);
  }
  if (conversion.empty()) return;

  const auto in_place_of = [&](const Op& old, std::vector<Value*> in) {
    Op made = rewriter.call(old.kernel, std::move(in), old.attributes);
    made.site = old.site;
    made.parts = parts_of(old);
    return rewriter.insert(std::move(made)).out[0];
  };
  const std::vector<int64_t> order = permutation_of(op);
  image = in_place_of(op, {image});
  for (const Op* step : conversion) {
    std::vector<Value*> in = step->in;
    for (Value*& value : in) {
      if (value->type.shape().rank() == 3) {
        value = image;
      } else if (!value->type.is_scalar()) {
        std::vector<Value*> reshaping{value};
        for (const int64_t axis : order) {
          reshaping.push_back(rewriter.constant(Tensor(axis == 2 ? value->type.shape()[0] : 1)));
        }
        value = rewriter.emit("reshape", std::move(reshaping));
      }
    }
    image = in_place_of(*step, std::move(in));
  }
  rewriter.replace_by(image);
}

}  // namespace

void fuse_images(ir::Block& block, const Registry& kernels) {
  rewrite(block, kernels,
          [](Rewriter& rewriter, Op& op) { transpose_bytes_instead(rewriter, op); });
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, gives_image_from_file)) return;
    Rewriter rewriter(block, kernels, ops);
    rewriter.visit([](Op&) {});
    const LazyKernels members = find_image_chains(ops);
    std::unordered_map<const Value*, Value*> lazy_forms;
    rewriter.visit([&](Op& op) {
      const auto member = members.find(&op);
      if (member == members.end()) return;
      // Avoid Rewriter::call(): if it threw in mid-chain, a reader would get a placeholder image.
      Op lazy = op;
      lazy.kernel = member->second.kernel;
      lazy.text = lazy.kernel->name;
      lazy.rewritten = true;
      if (!gives_image_from_file(op)) lazy.in.push_back(lazy_forms.at(op.in[0]));
      if (member->second.hands_on) {
        lazy.out.push_back(block.add_temporary(Type::resource(kLazyImageKind)));
        lazy_forms[op.out[0]] = lazy.out.back();
      }
      rewriter.replace(std::move(lazy));
    });
  });
}

}  // namespace sluice::passes
