#include "native/code.h"

#include <sys/mman.h>

#include <algorithm>

#include "native/outline.h"
#include "native/x86/translate.h"

namespace sluice::native {

std::shared_ptr<const Code> Code::load(Translation translation) {
  std::shared_ptr<Code> code(new Code);
  const size_t size = translation.bytes.size();
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  code->memory_ = {static_cast<uint8_t*>(memory), size};
  std::ranges::copy(translation.bytes, code->memory_.begin());
  // Never writable and executable at once.
  if (mprotect(memory, size, PROT_READ | PROT_EXEC) != 0) return nullptr;
  code->entries_ = std::move(translation.entries);
  return code;
}

Code::~Code() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
}

#if defined(__x86_64__)

bool is_supported() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2");
}

void add_code(Plan& plan) {
  if (!is_supported()) return;
  const Outline outline(plan);
  if (!outline.has_entries()) return;
  plan.native = Code::load(translate_for_x86(plan, outline));
  if (plan.native == nullptr) return;
  for (uint32_t i = 0; i < plan.code.size(); ++i) plan.code[i].entry = outline[i].entry;
}

#else

bool is_supported() { return false; }
void add_code(Plan& /*plan*/) {}

#endif

}  // namespace sluice::native
