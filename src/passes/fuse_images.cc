// Finds chains from an image's file through crops and resizes, where nothing else reads the pixels
// on the way. Their kernels become lazy ones: see kernels/files/lazy_image.h.
#include <algorithm>
#include <unordered_map>

#include "kernels/files/lazy_image.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

using ImageReaders = std::unordered_map<const Value*, std::vector<Op*>>;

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

// For each op of a chain, whether it is the last.
std::unordered_map<const Op*, bool> find_image_chains(ir::Ops& ops) {
  ImageReaders readers;
  for (Op& op : ops) {
    for (const Value* value : op.in) readers[value].push_back(&op);
  }
  std::unordered_map<const Op*, bool> members;
  for (const Op& source : ops) {
    if (!gives_image_from_file(source)) continue;
    std::vector<const Op*> chain{&source};
    while (const Op* step = next_image_step(*chain.back(), readers)) chain.push_back(step);
    // Without a crop, every pixel is needed.
    if (std::ranges::none_of(chain, [](const Op* op) { return op->text == "image_crop"; }))
      continue;
    for (const Op* op : chain) members[op] = op == chain.back();
  }
  return members;
}

}  // namespace

void fuse_images(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, gives_image_from_file)) return;
    Rewriter rewriter(block, kernels, ops);
    rewriter.visit([](Op&) {});
    const std::unordered_map<const Op*, bool> members = find_image_chains(ops);
    std::unordered_map<const Value*, Value*> lazy_forms;
    rewriter.visit([&](Op& op) {
      const auto member = members.find(&op);
      if (member == members.end()) return;
      const bool is_source = gives_image_from_file(op), is_last = member->second;
      // Unlike Rewriter::call(), this cannot throw, which would leave a reader with a blank.
      Op lazy = op;
      lazy.kernel =
          is_source ? lazy_source_kernel(*op.kernel) : lazy_step_kernel(*op.kernel, is_last);
      lazy.text = lazy.kernel->name;
      lazy.rewritten = true;
      if (!is_source) lazy.in.push_back(lazy_forms.at(op.in[0]));
      if (!is_last) {
        lazy.out.push_back(block.add_temporary(Type::resource(kLazyImageKind)));
        lazy_forms[op.out[0]] = lazy.out.back();
      }
      rewriter.replace(std::move(lazy));
    });
  });
}

}  // namespace sluice::passes
