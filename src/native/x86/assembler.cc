#include "native/x86/assembler.h"

namespace sluice::native {

// offsetof is not defined for a class with virtual functions.
BodyLayout::BodyLayout() {
  const UnderBudget uncounted(nullptr);
  const Tensor sample = uninitialized(DType::kBool, {1});
  const TensorBody& body = Access::body(sample);
  const auto offset = [&](const void* member) {
    return static_cast<int>(static_cast<const char*>(member) -
                            reinterpret_cast<const char*>(&body));
  };
  references = offset(Access::reference_count(body));
  storage = offset(&body.storage);
  count = offset(&body.count);
  data = offset(static_cast<const void*>(&body.data));
  static_assert(sizeof(body.owner) == sizeof(void*));
  owner = offset(&body.owner);
  sizes = offset(body.shape.begin());
}

Assembler::Assembler() : CodeGenerator(Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::AutoGrow, this) {
  setDefaultJmpNEAR(true);
}

}  // namespace sluice::native
